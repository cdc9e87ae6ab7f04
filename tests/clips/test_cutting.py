"""Clips of films whose cuts, transitions and sound are known, from tracks given by hand."""

from dataclasses import replace
from fractions import Fraction

import av
import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest

from facemill.demo import talking
from facemill.pipelines.clips.camera import CropPath, crop_yuv, to_yuv
from facemill.pipelines.clips.cut import NO_LIMITS, plan_passes, run_pass
from facemill.pipelines.clips.frames import SpanDecoder
from facemill.pipelines.clips.records import ClipSettings, ClipTask
from facemill.pipelines.faces.picture import warp
from facemill.pipelines.video.probe import probe
from tests.video.films import blend, film

FPS = 25
POSES = [[cv2.resize(talking(person, n / FPS), (128, 128)) for n in range(30)] for person in (0, 1)]
FACE = [40, 36, 88, 100, 52, 58, 76, 58, 64, 70, 54, 82, 74, 82]


def shows(person, time_s):
    return POSES[person][abs((round(time_s * FPS) + 29) % 58 - 29)]


def track(start_s, end_s):
    return np.array([[time_s, *FACE] for time_s in np.arange(start_s, end_s + 0.01, 0.2).round(6)])


def cut(video, *tracks, threads=1, **settings):
    tasks = [ClipTask(video.with_name(f"clip{n}"), each, False) for n, each in enumerate(tracks)]
    for work in plan_passes(video, video, tasks, ClipSettings(**{"size_px": 64, "min_length_s": 0} | settings)):
        run_pass(replace(work, threads=threads))
    return tasks


def times_of(task):
    times = pq.read_table(task.table)["time_s"].to_pylist()
    with av.open(str(task.clip)) as container:
        assert sum(1 for _ in container.decode(video=0)) == len(times)
    return times


def frames_of(task):
    return [round(time_s * FPS) for time_s in times_of(task)]


@pytest.mark.parametrize("options", [{}, {"preset": "veryfast", "x264-params": "open-gop=1:keyint=12:scenecut=0"}])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_clip_has_every_frame_of_its_shot_and_no_other(tmp_path, options, threads):
    video = film(tmp_path / "v.mp4", lambda t: shows(int(33 <= round(t * FPS) < 88), t), 5, fps=FPS, options=options)
    tasks = cut(video, track(0, 1.2), track(1.4, 3.4), track(3.6, 4.8), threads=threads)
    assert [frames_of(task) for task in tasks] == [list(range(*span)) for span in ((0, 33), (33, 88), (88, 125))]


def test_a_frame_of_someone_else_between_two_sampled_frames_is_left_out(tmp_path):
    video = film(tmp_path / "v.mp4", lambda t: shows(int(round(t * FPS) == 62), t), 4, fps=FPS)
    assert frames_of(*cut(video, track(0, 3.8))) == list(range(62))
    assert not list(tmp_path.glob("*.tmp"))


def test_a_long_insert_in_a_gap_of_the_track_is_not_taken_for_the_clip(tmp_path):
    video = film(tmp_path / "v.mp4", lambda t: shows(int(15 <= round(t * FPS) < 40), t), 2, fps=FPS)
    assert frames_of(*cut(video, np.r_[track(0, 0.4), track(1.6, 1.8)])) == list(range(15))


def test_a_camera_flash_does_not_end_a_clip(tmp_path):
    video = film(tmp_path / "v.mp4", lambda t: cv2.convertScaleAbs(shows(0, t), beta=60 * (t == 1.48)), 3, fps=FPS)
    assert frames_of(*cut(video, track(0, 2.8))) == list(range(75))


@pytest.mark.parametrize("seconds", [0.2, 1, 2])
def test_a_dissolve_is_in_neither_clip(tmp_path, seconds):
    video = film(tmp_path / "v.mp4", lambda t: blend(shows(0, t), shows(1, t), (t - 2) / seconds), 4 + seconds, fps=FPS)
    before, after = map(
        times_of, cut(video, track(0, 2 + 0.3 * seconds), track(round(2 + 0.8 * seconds, 1), 3.8 + seconds))
    )
    assert 1.6 <= before[-1] <= 2 + 0.02 * seconds
    assert 2 + 0.98 * seconds <= after[0] <= 2.4 + seconds


def test_a_wipe_is_not_in_the_clip(tmp_path):
    def draw(time_s):
        edge = round(np.clip((time_s - 2) / 0.5, 0, 1) * 128)
        return np.hstack([shows(1, time_s)[:, :edge], shows(0, time_s)[:, edge:]])

    assert 1.6 <= times_of(*cut(film(tmp_path / "v.mp4", draw, 4, fps=FPS), track(0, 2)))[-1] <= 2.04


def test_a_variable_frame_rate_becomes_the_one_asked_for(tmp_path):
    times = [Fraction(n, FPS) for n in range(75) if not 20 < n < 40 or n % 5 == 0]
    video = film(tmp_path / "v.mp4", lambda t: shows(0, t), 3, fps=FPS, times=times)
    shown = np.array(times_of(*cut(video, track(0, 2.8), fps=10)))
    assert len(shown) == 30
    lag_s = np.arange(30) / 10 - shown
    assert lag_s.min() >= -0.5 / FPS - 1e-6
    assert lag_s.max() < 0.2


@pytest.mark.parametrize(
    ("name", "codec", "rate", "late_s"),
    [
        ("v.mp4", "aac", 44_100, 0),
        ("v.mkv", "libopus", 48_000, 0.5),
        ("v.ts", "mp2", 32_000, 0),
        ("v.mov", "pcm_s16le", 8000, 0),
    ],
)
def test_the_sound_is_in_step_with_a_click_track(tmp_path, name, codec, rate, late_s):
    """A corner lights up with each click. The sound may start late, and has a gap."""
    clicks = [20, 45, 70, 95, 140]
    with av.open(str(video := tmp_path / name), "w") as container:
        picture = container.add_stream("libx264", FPS, {"preset": "veryfast", "g": "30"}, width=128, height=128)
        sound = container.add_stream(codec, rate, layout="stereo")
        for n in range(150):
            image = shows(int(n < 37), n / FPS).copy()
            image[20:28, 20:28] = 255 * (n in clicks)
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts = n
            container.mux(picture.encode(frame))
            wave = np.zeros((2, rate // FPS), np.float32)
            wave[:, : rate // 1000] = 0.9 * (n in clicks)
            piece = av.AudioFrame.from_ndarray(wave, "fltp", "stereo")
            piece.sample_rate, piece.pts = rate, n * rate // FPS
            if n >= late_s * FPS and not (late_s and 105 <= n < 120):
                container.mux(sound.encode(piece))
        container.mux([*picture.encode(), *sound.encode()])
    for task, expected in zip(cut(video, track(0, 1.4), track(1.6, 5.8)), (1, 4), strict=True):
        with av.open(str(task.clip)) as container:
            lit = [f.time for f in container.decode(video=0) if f.to_ndarray(format="gray")[1:4, 4:7].mean() > 128]
        with av.open(str(task.clip)) as container:
            pieces = list(container.decode(audio=0))
        loud = np.flatnonzero(np.abs(np.concatenate([piece.to_ndarray()[0] for piece in pieces])) > 0.3)
        heard = pieces[0].time + loud[np.diff(loud, prepend=-9999) > 2000] / 48_000
        assert len(lit) == expected
        assert heard == pytest.approx(lit, abs=0.003)


def tagged(**tags):
    return lambda _, stream: [setattr(stream.codec_context, name, value) for name, value in tags.items()]


@pytest.mark.parametrize("scale", [0.2, 0.7, 1.6])
@pytest.mark.parametrize(
    "setup",
    [
        tagged(),
        tagged(colorspace=1),
        tagged(color_range=2),
        tagged(sample_aspect_ratio=Fraction(2)),
        tagged(pix_fmt="yuv420p10le", colorspace=9, color_trc=18),
        lambda _, stream: stream.set_display_rotation(90),
        lambda _, stream: stream.set_display_rotation(180, hflip=True),
    ],
)
def test_a_frame_of_a_clip_is_the_picture_that_a_still_would_be(tmp_path, setup, scale):
    image = cv2.GaussianBlur(cv2.resize(shows(1, 0), (400, 300)), (0, 0), 3)
    video, gops = probe(film(tmp_path / "v.mp4", lambda _: image, 0.1, fps=FPS, setup=setup), NO_LIMITS)
    _, picture, _ = next(SpanDecoder(video, gops, [(0, 1)]).frames())
    matrix = np.array([[scale, 0, 24 - 150 * scale], [0, scale, 24 - 150 * scale]])
    ours, still = crop_yuv(picture, matrix, 48), to_yuv(warp(picture, matrix, (48, 48)))
    assert np.abs(ours.astype(int) - still).mean() < 2


def test_the_crop_follows_a_moving_face_without_its_jitter():
    trajectory = track(0, 6)
    trajectory[:, 1::2] += 20 * trajectory[:, :1] + np.random.default_rng(0).normal(0, 2, (31, 1))
    path = CropPath(trajectory, 96, 0.25)
    centres = np.array([cv2.invertAffineTransform(path.at(n / FPS)) @ [48, 48, 1] for n in range(25, 125)])
    assert centres[:, 0] == pytest.approx(64 + 20 * np.arange(25, 125) / FPS, abs=2.5)
    assert np.abs(np.diff(centres[:, 0], 2)).max() < 0.05


def test_a_face_on_its_side_comes_out_upright():
    trajectory = track(0, 1)
    trajectory[:, 5:] = (np.reshape(FACE[4:], (5, 2))[:, ::-1] * [-1, 1] + [128, 0]).ravel()
    left_eye, right_eye, _, mouth, _ = (
        np.c_[trajectory[0, 5:].reshape(5, 2), np.ones(5)] @ CropPath(trajectory, 96, 0).at(0).T
    )
    assert left_eye[0] < right_eye[0]
    assert left_eye[1] == pytest.approx(right_eye[1])
    assert mouth[1] > left_eye[1]
