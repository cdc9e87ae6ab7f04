"""Tracks, previews and clips of a built dataset, as a user gets them."""

import shutil
from types import SimpleNamespace

import av
import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest

import facemill
from facemill.demo import FPS, scene, still, talking
from facemill.pipelines import workers
from facemill.pipelines.clips import draw
from facemill.pipelines.faces.face import iou
from facemill.storage.dataset import Dataset
from facemill.storage.steward.uses import uses
from facemill.storage.tracklet import pack_track, unpack_track
from tests.support import facemill as command
from tests.video.films import Built, alone, film

CUT = round(1.5 * FPS) + 1


def programme(time_s):
    """One person alone, and then another beside them and a photograph."""
    if round(time_s * FPS) < CUT:
        return alone(0, time_s)
    return scene(1, (talking(0, time_s), 0, 60, 210), (talking(1, time_s), 215, 60, 210), (still(1), 430, 60, 210))


class InProcess(workers.Inline):
    count = 1

    def __init__(self, *_):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    stop = __exit__


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    Built(folder / "faces", film(folder / "talk.mp4", programme, 3.6))
    return folder


@pytest.fixture
def made(original, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "Processes", InProcess)
    shutil.copytree(original / "faces", tmp_path / "faces")
    rows = facemill.open(tmp_path / "faces").tracks().to_pylist()
    rows.sort(key=lambda row: (row["shot"], row["boxes_xyxy"][0][0]))
    return SimpleNamespace(faces=tmp_path / "faces", video=original / "talk.mp4", rows=rows, out=tmp_path / "out")


def pictures(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]


def test_a_packed_track_keeps_microseconds_and_half_pixels():
    track = np.c_[np.arange(500) * 0.2002 + 40_000, np.random.default_rng(0).normal(0, 1, (500, 14)).cumsum(axis=0)]
    error = np.abs(unpack_track(packed := pack_track(track)) - track)
    assert error[:, 0].max() < 1e-6
    assert error.max() <= 0.25
    assert len(packed) < 8 * len(track)


def test_tracks_hold_every_sampled_frame_and_no_vector(made):
    command("tracks", made.faces, "--out", table := made.out / "tracks.parquet")
    assert pq.read_table(table).to_pylist() == facemill.open(made.faces).tracks().to_pylist()
    assert not {"vector", "track"} & made.rows[0].keys()
    assert [row["shot"] for row in made.rows] == [0, 1, 1]
    for sample in facemill.open(made.faces).samples().to_pylist():
        (row,) = (row for row in made.rows if row["tracklet_id"] == sample["tracklet_id"])
        assert (row["times_s"][0], row["times_s"][-1], row["tracked"]) == (row["start_s"], row["end_s"], True)
        assert len(row["times_s"]) == len(row["landmarks"]) > 2 * row["samples"]
        assert (
            iou(np.array(row["boxes_xyxy"][row["times_s"].index(sample["time_s"])]), np.array(sample["box_xyxy"])) > 0.7
        )
    assert facemill.open(made.faces).tracks("shot = 0").num_rows == 1


def test_mot_text_has_a_line_for_every_frame_of_a_track(made):
    facemill.tracks(made.faces, out=made.out / "talk.txt", format="mot", source="talk.mp4")
    lines, row = np.loadtxt(made.out / "talk.txt", delimiter=","), made.rows[0]
    own = lines[lines[:, 1] == int(row["tracklet_id"][-4:]) + 1]
    assert own[:, 0].tolist() == list(range(1, round(row["end_s"] * FPS) + 2))
    x0, y0, x1, y1 = row["boxes_xyxy"][0]
    assert own[0, 2:].tolist() == [x0 + 1, y0 + 1, x1 - x0, y1 - y0, 1, -1, -1, -1]
    assert (own[:, 6] == 1).sum() == len(row["times_s"])


def test_clips_open_in_datasets_and_match_their_tables(made, tmp_path):
    command("export", made.faces, made.out, "--format", "clips", "--size", 96)
    loaded = datasets.load_dataset(str(made.out), cache_dir=str(tmp_path / "cache"))
    (rows,) = (split.cast_column("video", datasets.Video(decode=False)) for split in loaded.values())
    assert sorted((round(row["start_s"] * FPS), row["frames"]) for row in rows) == [
        (0, CUT),
        *[(CUT, round(3.6 * FPS) - CUT)] * 2,
    ]
    frames = pq.read_table(made.out / "frames.parquet").to_pylist()
    for row in rows:
        boxes = np.array([frame["box_xyxy"] for frame in frames if frame["tracklet_id"] == row["tracklet_id"]])
        assert [image.shape for image in pictures(row["video"]["path"])] == [(96, 96, 3)] * len(boxes)
        assert np.abs((boxes[:, :2] + boxes[:, 2:]) / 2 - 48).max() < 6
    assert "Nothing says who is speaking" in (made.out / "DATASHEET.md").read_text()
    assert (made.out / "ATTRIBUTION.csv").exists()
    assert [use.what for use in uses(Dataset(made.faces))] == ["clips"]


def test_the_selection_and_the_least_length_apply_to_clips(made):
    def clips(name, **options):
        facemill.export(made.faces, made.out / name, format="clips", size=32, **options)
        return {path.stem for path in (made.out / name).rglob("*.mp4")}

    ids = [row["tracklet_id"] for row in made.rows]
    assert clips("where", where="shot = 0") == {ids[0]}
    assert clips("long", min_length=1.8) == set(ids[1:])
    with pytest.raises(facemill.UsageError, match="No tracklet passes"):
        clips("many", min_per_person=3)
    with pytest.raises(facemill.UsageError, match="options of --format clips"):
        facemill.export(made.faces, made.out, size=64)


def test_a_video_is_found_by_its_hash_and_the_missing_are_listed(made, tmp_path):
    other = film(tmp_path / "other.mp4", lambda time_s: alone(1, time_s, backdrop=2), 1.6)
    Built(made.faces, other)
    (tmp_path / "moved").mkdir()
    other.rename(moved := tmp_path / "moved/renamed.bin")
    other.write_bytes(moved.read_bytes()[:-1] + b"?")
    done = facemill.export(made.faces, made.out / "some", format="clips", size=32)
    assert [(each.origin, each.reason) for each in done.missing] == [
        (str(other), "its file has changed since the build")
    ]
    assert sum(done.samples.values()) == 3
    done = facemill.export(made.faces, made.out / "all", format="clips", size=32, videos=moved.parent)
    assert (sum(done.samples.values()), done.missing) == (4, [])


def test_a_stopped_export_goes_on_from_its_finished_clips(made, monkeypatch):
    from facemill.pipelines.clips.cut import _Clip

    finished, finish = [], _Clip.finish

    def stopping(clip):
        finished.append(clip)
        if len(finished) == 2:
            raise KeyboardInterrupt
        finish(clip)

    monkeypatch.setattr(_Clip, "finish", stopping)
    with pytest.raises(KeyboardInterrupt):
        facemill.export(made.faces, made.out / "a", format="clips", size=32)
    facemill.export(made.faces, made.out / "a", format="clips", size=32)
    assert len(finished) == 4
    facemill.export(made.faces, made.out / "b", format="clips", size=32)
    resumed, whole = (
        {path.relative_to(top): path.read_bytes() for path in top.rglob("*.*") if path.suffix != ".md"}
        for top in (made.out / "a", made.out / "b")
    )
    assert resumed == whole


def test_a_preview_shows_what_was_kept_and_why_the_rest_was_dropped(made, monkeypatch):
    written, write = set(), draw._write
    monkeypatch.setattr(draw, "_write", lambda image, text, *rest: (written.add(text), write(image, text, *rest)))
    facemill.preview(made.faces, source=made.video, out=(out := made.out / "preview.mp4"), start=1, end=2.4)
    assert len(pictures(out)) == round(1.4 * FPS)
    assert {"sample", "a still picture", "video.min_motion", *(row["identity_id"] for row in made.rows)} <= written
    assert any("CUT" in text for text in written)
    assert not any("rejected" in text for text in written)
    assert [use.what for use in uses(Dataset(made.faces))] == ["preview"]
    assert Dataset(made.faces).store.sizes("staging") == {}
    with pytest.raises(facemill.UsageError, match="no video is overwritten"):
        facemill.preview(made.faces, source=made.video, out=made.video)


def test_a_rejected_track_is_gone_until_it_is_restored(made):
    before, id_ = facemill.open(made.faces).tracks(), made.rows[0]["tracklet_id"]
    facemill.reject(made.faces, tracklet=id_, why="a test")
    assert id_ not in facemill.open(made.faces).tracks()["tracklet_id"].to_pylist()
    facemill.restore(made.faces, tracklet=id_)
    assert facemill.open(made.faces).tracks().equals(before)


def test_someone_erased_is_in_no_track_preview_or_clip(made):
    _, stays, erased = made.rows
    facemill.erase(made.faces, person=erased["identity_id"])
    assert erased["tracklet_id"] not in facemill.open(made.faces).tracks()["tracklet_id"].to_pylist()
    assert not facemill.verify(made.faces).faults

    facemill.preview(made.faces, source=made.video, out=(out := made.out / "preview.mp4"), start=2, end=2.4)
    for image in pictures(out):
        for row, shown in ((stays, True), (erased, False)):
            x0, y0, x1, y1 = np.multiply(row["boxes_xyxy"][0], image.shape[1] / 640).astype(int)
            assert (image[y0:y1, x0:x1].max() > 10) == shown

    facemill.export(made.faces, made.out / "clips", format="clips", size=96, margin=2, videos=made.video)
    clips = {path.stem: pictures(path) for path in made.out.glob("clips/*/*/*.mp4")}
    assert erased["tracklet_id"] not in clips
    assert max(np.median(image[:, 64:], axis=2).max() for image in clips[stays["tracklet_id"]]) < 12

    facemill.erase(made.faces, source=made.video)
    with pytest.raises(facemill.UsageError, match="erased"):
        facemill.preview(made.faces, source=made.video, out=made.out / "again.mp4")
