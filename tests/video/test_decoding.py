import random
import weakref
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from facemill.demo import scene, write_video
from facemill.pipelines.faces.search import scaled
from facemill.pipelines.video.decode import ChunkDecoder
from facemill.pipelines.video.frames import Frame
from facemill.pipelines.video.plan import CHUNK_S, chunks
from facemill.pipelines.video.probe import probe
from facemill.pipelines.video.records import Chunk, Display
from facemill.pipelines.video.settings import LimitSettings
from tests.support import SHARED
from tests.video.films import Built, alone, film


def speaker(time_s):
    return alone(0, time_s, left=40)


def sampled(path):
    video, gops = probe(path, LimitSettings())
    decoders = (ChunkDecoder(video, chunk) for chunk in chunks(gops, range(len(gops)), CHUNK_S))
    return video, [frame for decoder in decoders for frame in decoder.sampled(5)]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    return Built(folder / "dataset", film(folder / "plain.mp4", speaker, 2))


def assert_like(result, plain):
    assert (result.sources[0].width, result.sources[0].height) == (640, 360)
    assert len(result.rows) == len(plain.rows) == 2
    assert np.allclose(result.rows[0]["box_xyxy"], plain.rows[0]["box_xyxy"], atol=15)
    assert abs(result.rows[0]["roll_deg"]) < 15
    colours = (np.mean(r.images()[0][36:104, 26:86], axis=(0, 1)) for r in (result, plain))
    assert np.abs(np.subtract(*colours)).max() < 10


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotated_videos_give_upright_crops_and_displayed_boxes(built, plain, degrees):
    turned = {"setup": lambda _, stream: stream.set_display_rotation(degrees)}
    assert_like(built(lambda t: np.rot90(speaker(t), -degrees // 90), 2, turned), plain)


def test_wide_pixels_are_stretched(built, plain):
    def widen(_, stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    assert_like(built(lambda t: cv2.resize(speaker(t), (320, 360)), 2, {"setup": widen}), plain)


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("av1.mp4", "libsvtav1", "yuv420p"),
        ("deep.mkv", "libx264", "yuv422p10le"),
        ("rgb.mkv", "ffv1", "bgr0"),
        ("stream.ts", "libx264", "yuv420p"),
        ("raw.h264", "libx264", "yuv420p"),
        ("jpeg.mov", "mjpeg", "yuvj420p"),
    ],
)
def test_other_codecs_and_containers_give_the_same_crops(tmp_path, plain, name, codec, pixels):
    options = {"preset": "12"} if "av1" in codec else {}
    video = film(
        tmp_path / name, speaker, 2, codec=codec, options=options, setup=lambda _, s: setattr(s, "pix_fmt", pixels)
    )
    assert_like(Built(tmp_path / "dataset", video), plain)


def test_sound_tracks_change_nothing(built, plain):
    def add_sound(container, _):
        for stream in [container.add_stream("aac", 8000, layout="mono") for _ in range(2)]:
            frame = av.AudioFrame.from_ndarray(np.zeros((1, 32000), np.float32), "fltp", "mono")
            frame.sample_rate, frame.pts = 8000, 0
            container.mux([*stream.encode(frame), *stream.encode()])

    result = built(speaker, 2, {"setup": add_sound})
    assert result.sources[0].outcome == "built"
    assert [row["box_xyxy"] for row in result.rows] == [row["box_xyxy"] for row in plain.rows]


def test_a_stored_time_finds_its_frame_again_at_a_changing_rate(tmp_path):
    times = [Fraction(n, 30) for n in range(60)] + [2 + Fraction(n, 10) for n in range(20)]
    video = film(tmp_path / "vfr.mp4", lambda t: np.full((32, 32, 3), round(t * 60), np.uint8), 4, fps=30, times=times)
    _, seen = sampled(video)
    assert len(seen) == 20
    assert all(abs(scaled(frame, 1).mean() - 60 * time_s) < 2.5 for time_s, frame in seen)


@pytest.mark.parametrize("encoding", ["bframes=0", "bframes=3:ref=1", "bframes=3:ref=4", "bframes=16:b-pyramid=none"])
def test_sampled_frames_are_exact_and_evenly_spaced_whatever_is_skipped(tmp_path, encoding):
    options = {"preset": "fast", "x264-params": f"{encoding}:b-adapt=0:keyint=60"}
    video = film(tmp_path / "b.mp4", lambda t: cv2.resize(speaker(t), (160, 90)), 16, options=options)
    with av.open(str(video)) as container:
        truth = {round(frame.time, 3): frame.to_ndarray()[:90].copy() for frame in container.decode(video=0)}
    facts, seen = sampled(video)
    assert {int(time_s * 5 + 1e-6) for time_s, _ in seen} == set(range(80))
    assert all(np.array_equal(frame.luma_plane, truth[round(time_s, 3)]) for time_s, frame in seen)
    assert facts.can_skip_b_frames == (encoding == "bframes=3:ref=1") or "16" in encoding


@pytest.mark.parametrize(("matrix", "name"), [(1, "ITU709"), (6, "ITU601")])
def test_colours_follow_the_tags(matrix, name):
    bars = np.array([[[b, g, r] for b in (20, 200) for g in (20, 200) for r in (20, 200)]], np.uint8)
    image = bars.repeat(16, axis=0).repeat(16, axis=1)
    frame = av.VideoFrame.from_ndarray(image, format="bgr24").reformat(format="yuv420p", dst_colorspace=name)
    frame.colorspace = matrix
    assert np.abs(scaled(Frame(frame, Display()), 1)[8, 8::16].astype(int) - bars[0]).max() <= 3


@pytest.mark.parametrize(("transfer", "grey", "white"), [(16, 0.38, 0.58), (18, 0.38, 0.75)])
def test_hdr_is_tone_mapped_to_its_reference_levels(transfer, grey, white):
    shown = []
    for signal in (grey, white):
        frame = av.VideoFrame(16, 16, "yuv420p10le")
        for plane, level in zip(frame.planes, (64 + 876 * signal, 512, 512), strict=True):
            np.frombuffer(plane, np.uint16)[:] = round(level)
        frame.colorspace, frame.color_trc = 9, transfer
        shown.append(scaled(Frame(frame, Display()), 1)[8, 8])
    assert np.allclose(shown, [[109] * 3, [232] * 3], atol=6)


@pytest.mark.parametrize("harm", ["zeroed", "cut short"])
def test_a_damaged_file_is_built_in_part_and_says_how_much(tmp_path, harm):
    video = film(tmp_path / "v.mp4", speaker, 5, options={"g": "25"}, movflags="faststart")
    data = bytearray(video.read_bytes())
    middle = len(data) * 6 // 10
    video.write_bytes(data[:middle] + (bytes(4096) + data[middle + 4096 :] if harm == "zeroed" else b""))
    result = Built(tmp_path / "dataset", video)
    (source,) = result.sources
    assert source.outcome == "partial"
    assert 2 < source.decoded_s < source.duration_s == 5
    assert "of 5.0 s" in source.reason
    assert result.rows
    assert result.report.failures


@pytest.mark.parametrize("ending", ["mp4", "mkv", "ts", "avi"])
def test_random_damage_is_an_outcome_and_never_an_exception(tmp_path, ending):
    def tag(container, _):
        container.metadata["title"] = "cafe!"

    options = {"g": "10", "bf": "2"}
    clean = film(tmp_path / f"v.{ending}", lambda t: speaker(t)[::3, ::4], 1.2, options=options, setup=tag).read_bytes()
    rng, folder = random.Random(ending), tmp_path / "videos"
    folder.mkdir()
    (folder / f"latin-1.{ending}").write_bytes(clean.replace(b"cafe!", b"caf\xe9!"))
    for number in range(25):
        data = bytearray(clean[: rng.randrange(len(clean))] if number % 5 == 0 else clean)
        for _ in range(rng.choice([1, 5, 40])):
            at = rng.choice([rng.randrange(1000), -rng.randrange(1, 1000), rng.randrange(len(clean))])
            data[at % len(data)] = rng.randrange(256)
        (folder / f"{number}.{ending}").write_bytes(data)
    sources = Built(tmp_path / "dataset", folder).sources
    assert all(source.outcome == "built" or source.reason for source in sources)
    assert next(source for source in sources if "latin-1" in source.origin).outcome in ("built", "empty")


def test_a_limit_refuses_a_video_until_it_is_raised(tmp_path):
    video = film(tmp_path / "v.mp4", speaker, 2)
    for limit in ("max_megapixels", "max_hours", "max_file_gb"):
        (failure,) = Built(tmp_path / "dataset", video, **{f"limits__{limit}": 1e-6}).report.failures
        assert f"limits.{limit}" in failure.reason
    assert Built(tmp_path / "dataset", video).rows


def test_a_playlist_is_not_followed(tmp_path):
    film(tmp_path / "other.mp4", speaker, 1)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    assert Built(tmp_path / "dataset", tmp_path / "list.mp4").sources[0].outcome == "failed"


@pytest.mark.shared
def test_every_awkward_file_is_decoded_whole_or_has_a_reason(tmp_path):
    result = Built(tmp_path / "dataset", *(SHARED / "videos/awkward").iterdir())
    sources = {source.origin.rpartition("/")[2]: source for source in result.sources}
    for name, source in sources.items():
        expected = ("failed", "it has no video stream") if "audio" in name else ("empty", "it has no usable face")
        assert (source.outcome, source.reason) == expected, name
    assert len(sources) == 12
    assert sources["phone_rot90_hlg10_editlist_vfr.mp4"].height == 1920


def test_a_finished_decoder_is_freed_without_the_collector(tmp_path):
    write_video(tmp_path / "v.mp4", [scene(0)] * 10)
    video, gops = probe(tmp_path / "v.mp4", LimitSettings())
    decoder = ChunkDecoder(video, Chunk(gops, continued=False))
    assert len(list(decoder.sampled(5))) == 2
    held = weakref.ref(decoder)
    del decoder
    assert held() is None
