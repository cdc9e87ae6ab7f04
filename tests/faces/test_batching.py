"""The path of `--device cuda`, with onnxruntime's CPU provider in the GPU's place."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np
import onnx
import pytest

import facemill
from facemill.common.errors import FacemillError
from facemill.demo import still
from facemill.pipelines.faces import batching, runtime
from facemill.pipelines.faces.detectors import load_detector
from facemill.pipelines.faces.embedder import load_embedder
from facemill.pipelines.workers import Processes
from tests.evaluation.support import write_model
from tests.support import SHARED

CROPS = np.random.default_rng(0).integers(0, 256, (21, 112, 112, 3), np.uint8)


class Gpu:
    """Notes the batches that are run. `before` is called ahead of each."""

    def __init__(self):
        self.batches, self.before = [], lambda: None

    def open(self, model, device):
        session = runtime.open_session(model, device)
        run = session.run

        def noted(names, feed):
            self.before()
            (batch,) = feed.values()
            self.batches.append((id(session), batch.shape, int(batch.any(axis=(1, 2, 3)).sum())))
            return run(names, feed)

        session.run = noted
        return session


@pytest.fixture
def gpu(monkeypatch):
    """Only this process is patched, so a worker that opened a CUDA session itself would fail."""
    monkeypatch.setitem(runtime.PROVIDERS, "cuda", "CPUExecutionProvider")
    monkeypatch.setattr(batching, "open_session", (gpu := Gpu()).open)
    yield gpu
    for cached in (batching._session, batching._start, load_detector, load_embedder):
        cached.cache_clear()


@pytest.fixture
def model(tmp_path):
    """An embedder that declares a batch of any size."""
    model = onnx.load(path := write_model(tmp_path / "model.onnx"))
    for end in (*model.graph.input, *model.graph.output):
        end.type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(model, path)
    return str(path)


@pytest.mark.parametrize("name", ["own", pytest.param("sface", marks=pytest.mark.shared)])
def test_batched_vectors_equal_single_ones_whatever_they_are_batched_with(gpu, model, name):
    name = model if name == "own" else name
    batched = load_embedder(name, "cuda").embed_all(CROPS)
    assert np.allclose(batched, [load_embedder(name).embed(crop) for crop in CROPS], atol=1e-5)
    assert (load_embedder(name, "cuda").embed(CROPS[3]) == batched[3]).all()
    assert [batch[1:] for batch in gpu.batches] == [((16, 3, 112, 112), filled) for filled in (16, 5, 1)]


def test_a_gpu_that_does_not_start_is_an_error_before_any_work(gpu, model, monkeypatch):
    def no_driver(*_):
        raise RuntimeError("CUDA driver version is insufficient")

    monkeypatch.setattr(batching, "open_session", no_driver)
    with pytest.raises(FacemillError, match=r"--device cpu.*insufficient"):
        load_embedder(model, "cuda")


def test_a_model_for_one_picture_is_given_one(gpu, tmp_path):
    name = str(write_model(tmp_path / "single.onnx"))
    assert (load_embedder(name, "cuda").embed_all(CROPS[:3]) == load_embedder(name).embed_all(CROPS[:3])).all()
    assert [shape[0] for _, shape, _ in gpu.batches] == [1, 1, 1]


@pytest.mark.shared
@pytest.mark.parametrize("name", ["yunet", "scrfd"])
def test_frames_that_wait_together_share_a_batch_and_each_shape_has_its_session(gpu, name):
    if name == "scrfd":
        pytest.importorskip("insightface")
    sizes = [(640, 360), (360, 640)] * 3
    frames = [
        cv2.warpAffine(still(place % 2), np.array([[1.0, 0, 9 * place], [0, 1, 40]]), size)
        for place, size in enumerate(sizes)
    ]
    detector, release = load_detector(name, "cuda"), threading.Event()
    batching._owner.submit(release.wait, 60)
    with ThreadPoolExecutor(len(frames)) as threads:
        found = threads.map(partial(detector.detect, min_confidence=0.6), frames)
        for _ in range(3000):
            if sum(map(len, list(batching._waiting.values()))) == len(frames) or release.wait(0.01):
                break
        release.set()
    for frame, (face,) in zip(frames, found, strict=True):
        (single,) = load_detector(name).detect(frame, 0.6)
        assert np.allclose(face.landmarks, single.landmarks, atol=1e-3)
    assert sorted(batch[1:] for batch in gpu.batches) == [((4, 3, 384, 640), 3), ((4, 3, 640, 384), 3)]
    assert len({session for session, *_ in gpu.batches}) == 2
    assert detector.detect(cv2.resize(still(0), (64, 64)), 0.3) and len(gpu.batches) == 2  # small ones stay on the CPU


def test_workers_send_their_faces_to_this_process_which_survives_their_death_and_reports_the_gpus_faults(gpu, model):
    def embed(crops):
        return load_embedder(model, "cuda").embed_all(crops)

    def kill_the_worker():
        gpu.before = lambda: None
        os.kill(pid, signal.SIGKILL)

    def run_out_of_memory():
        raise OSError("no memory")

    expected = load_embedder(model).embed_all(CROPS)
    with Processes(1) as processes:
        pid = next(processes.map(lambda _: os.getpid(), [0]))
        gpu.before = kill_the_worker
        assert np.allclose(next(processes.map(embed, [CROPS])), expected, atol=1e-5)
        assert next(processes.map(lambda _: os.getpid(), [0])) != pid
        gpu.before = run_out_of_memory
        with pytest.raises(FacemillError, match=r"The GPU failed.*no memory"):
            next(processes.map(embed, [CROPS]))
        gpu.before = lambda: None
        assert np.allclose(next(processes.map(embed, [CROPS])), expected, atol=1e-5)


@pytest.mark.shared
def test_a_build_gives_the_cpus_samples_with_any_number_of_workers(gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(batching, "_MAX_BATCH", 2)  # a CPU pays for the padding

    def samples(device, workers):
        dataset = tmp_path / f"{device}-{workers}"
        videos = [SHARED / "videos/real/debate_closeup_to_twoshot_1cut_360p.mp4"]
        facemill.build(videos, dataset=dataset, device=device, workers=workers, min_face=32)
        table = facemill.open(dataset).samples().sort_by("key")
        return table.select(["key", "identity_id", "time_s"]), np.array(table["landmarks"].to_pylist())

    (rows, points), alone, together = samples("cpu", 2), samples("cuda", 1), samples("cuda", 2)
    assert len(rows) and rows == alone[0] == together[0]
    assert np.allclose(points, alone[1], atol=0.01) and (alone[1] == together[1]).all()
    assert len({shape for _, shape, _ in gpu.batches}) > 1  # frames and faces


@pytest.mark.shared
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:9999] + b"wrong" + data[10004:]])
def test_a_damaged_graph_in_the_cache_is_made_again(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("FACEMILL_CACHE", str(tmp_path))
    graph = runtime.Graph.registered("yunet", "with_merged_heads")
    made, stored = graph.load(), graph.load()
    stored.write_bytes(damage(made))
    assert graph.load() == made == graph.load().read_bytes()
