import importlib.util
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import safetensors.torch
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from facemill.common.errors import FacemillError, UsageError
from facemill.common.progress import Progress
from facemill.pipelines.faces.embedder import load_embedder
from facemill.storage.steward.uses import uses
from facemill.training import extra
from facemill.training.devices import to_batch
from facemill.training.models.load import load_backbone
from facemill.training.runs import open_run, read_record
from facemill.training.settings import TrainSettings
from facemill.training.train import train
from tests.flows.support import free_port
from tests.support import FACEMILL, commit_staged, facemill, make_dataset, stage_source
from tests.training.support import tiny, tiny_options


@pytest.mark.parametrize(("first", "second"), [("contrastive", "finetune"), ("defface", "diu")])
def test_a_run_ends_in_a_model_that_builds_and_that_other_runs_start_from(first, second, dataset, tmp_path):
    start, picture = str(tmp_path / first), np.random.default_rng(0).integers(255, size=(32, 32, 3), dtype=np.uint8)
    settings = tiny(encoder__size_px=32, finetune__start=start, diu__teacher=start)
    for name in (first, second):
        record = train(name, dataset.location, run := tmp_path / name, settings, None, Progress())
        assert record == read_record(run) and record.finished and record.snapshot_sha256 == dataset.snapshot().sha256
        assert record.settings[name]["epochs"] == 2 and "validation auc" in (run / "report.md").read_text()
        assert {"curves.png", "cosines.png"} <= {path.name for path in run.iterdir()}
        assert str(run) in {use.where for use in uses(dataset)}
        embedder = load_embedder(str(run / "model.onnx"))
        vector = load_backbone(str(run))(to_batch(picture[None]))[0].detach()
        np.testing.assert_allclose(embedder.embed(picture[..., ::-1].copy()), vector / vector.norm(), atol=1e-4)
        assert embedder.threshold == pytest.approx(record.metrics["same_person_cosine"], abs=1e-4)
        assert os.fsencode(sys.prefix) not in (run / "model.onnx").read_bytes()
    assert train(second, dataset.location, run, settings, None, Progress()) == record


def test_a_killed_command_resumes_to_the_same_weights(dataset, teacher, tmp_path):
    changes = {"diu__teacher": teacher, "diu__epochs": 60, "checkpoint_s": 0.02}
    arguments = ["train", "diu", "--dataset", dataset.location, "--out", tmp_path / "killed", *tiny_options(**changes)]
    one_thread = {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen([*FACEMILL, *arguments], env=os.environ | one_thread) as process:
        while not (tmp_path / "killed/checkpoint.safetensors").exists() and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert "Resuming from step" in facemill(*arguments, env=one_thread)
    train("diu", dataset.location, tmp_path / "whole", tiny(**changes), None, Progress())
    weights = [safetensors.torch.load_file(tmp_path / run / "model.safetensors") for run in ("killed", "whole")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_two_ranks_share_one_shard_and_an_odd_number_of_batches(dataset, teacher, tmp_path):
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    command = ["-m", "facemill", "train", "diu", "--dataset", dataset.location, "--out", tmp_path / "run"]
    options = tiny_options(diu__teacher=teacher, diu__batch_size=6)
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    subprocess.run([sys.executable, *torchrun, *command, *options], env=os.environ | loopback, check=True, timeout=900)
    assert len(dataset.snapshot().manifest.shards) == 1 and read_record(tmp_path / "run").finished
    curve = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload().Scalars("train/loss")
    assert [point.step for point in curve] == [2, 4]  # three batches an epoch, so two steps each


def test_a_run_keeps_to_its_snapshot_and_settings(tmp_path):
    dataset, out = make_dataset(tmp_path / "faces"), tmp_path / "run"

    def opened(recipe="diu", epochs=1, snapshot=None):
        with open_run(recipe, dataset.location, out, {"diu": {"epochs": epochs}}, snapshot) as run:
            return run

    opened(epochs=7)  # it did no work, so it may be replaced
    first = opened()
    (out / "checkpoint.safetensors").touch()
    commit_staged(dataset, [stage_source(dataset, "f" * 16)])
    assert opened().snapshot.number == 1
    for change, message in [
        ({"recipe": "defface"}, "recipe diu"),
        ({"epochs": 2}, "diu.epochs was 1"),
        ({"snapshot": 2}, "another snapshot"),
    ]:
        with pytest.raises(UsageError, match=message):
            opened(**change)
    with open_run("diu", dataset.location, out, first.record.settings), pytest.raises(FacemillError, match="Another"):
        opened()
    first.finish({})
    with pytest.raises(UsageError, match="another snapshot"):
        opened()


def test_other_files_are_never_written_over(dataset, tmp_path):
    (tmp_path / "report.md").write_text("mine")
    for out in (tmp_path, tmp_path / "report.md"):
        with pytest.raises(UsageError, match="other than a run"), open_run("diu", dataset.location, out, {}):
            pass
    assert [path.name for path in tmp_path.iterdir()] == ["report.md"]


def test_without_the_extra_the_remedy_is_named(monkeypatch):
    monkeypatch.setattr(extra, "find_spec", lambda name: None if name == "torch" else importlib.util.find_spec(name))
    with pytest.raises(FacemillError, match=r"torch is not installed.*\[train\]"):
        extra.require_train_extra()


def test_a_refused_run_is_no_use_of_the_data_and_a_stopped_one_may_be_replaced(tmp_path):
    dataset, out = make_dataset(tmp_path / "faces"), tmp_path / "run"
    with pytest.raises(UsageError, match="not a label"):
        train("finetune", dataset.location, out, TrainSettings(finetune={"label": "age"}), None, Progress())
    assert uses(dataset) == []
    with open_run("diu", dataset.location, out, {"epochs": 100}):
        (out / "tensorboard").mkdir()
    with pytest.raises(UsageError, match="refused"), open_run("diu", dataset.location, out, {"epochs": 1}):
        raise UsageError("refused")
    assert len(uses(dataset)) == 1  # the second run may have been copied elsewhere
