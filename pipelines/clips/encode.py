"""Writing H.264 in MP4."""

from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.stream import VideoStream

from facemill.pipelines.clips.camera import CropFrame
from facemill.pipelines.clips.sound import RATE, Sound
from facemill.pipelines.faces.face import Floats
from facemill.pipelines.video.colour import BT601

X264 = {"preset": "superfast", "qp": "20", "x264-params": "b-adapt=0:scenecut=0:weightp=0", "threads": "1"}
"""A clip is one shot, so no lookahead is needed. A constant quantiser keeps moving lips as sharp as a still wall."""
AAC = {"b": "96k", "aac_coder": "fast"}

_LIMITED_RANGE = 1
_PIECES_AT_ONCE = 50  # about a second of sound


def h264_stream(
    container: OutputContainer, size: tuple[int, int], rate: Fraction, options: dict[str, str]
) -> VideoStream:
    """Tagged as BT.601, which is also what readers assume that look at no tags, such as OpenCV."""
    stream = container.add_stream("libx264", rate, options)
    assert isinstance(stream, VideoStream)
    codec = stream.codec_context
    codec.width, codec.height = size
    codec.pix_fmt, codec.colorspace, codec.color_range = "yuv420p", BT601, _LIMITED_RANGE
    return stream


class ClipWriter:
    """One run of frames at a constant rate. Each frame written is the video's that is nearest before its time."""

    def __init__(self, path: Path, first: CropFrame, rate: Fraction, video_rate: float, sound: Sound | None) -> None:
        self.path, self.start_s, self.rate = path, first.time_s, rate
        self.times_s: list[float] = []
        self.matrices: list[Floats] = []
        self._shown, self._sound = first, sound
        self._slack_s = 0.5 / max(float(rate), video_rate)
        # The edit list, which hides the sound encoder's delay, counts in the movie's time scale.
        self._container = av.open(f"file:{path}", "w", "mp4", options={"movie_timescale": str(RATE)})
        self._video = h264_stream(self._container, (first.yuv.shape[1],) * 2, rate, X264)
        self._audio = self._container.add_stream("aac", RATE, AAC, layout="mono") if sound else None

    @property
    def duration_s(self) -> float:
        return float(len(self.times_s) / self.rate)

    def add(self, frame: CropFrame) -> None:
        self._show_until(frame.time_s)
        self._shown = frame

    def finish(self, end_s: float) -> None:
        """`end_s` is when the last frame leaves the screen."""
        self._show_until(end_s)
        self._container.mux(self._video.encode())
        if self._sound and self._audio and self.times_s:
            done = 0
            pieces = self._sound.between(self.start_s, round(self.duration_s * RATE))
            while some := list(islice(pieces, _PIECES_AT_ONCE)):
                frame = av.AudioFrame.from_ndarray(np.concatenate(some)[None], "fltp", "mono")
                frame.sample_rate, frame.pts, done = RATE, done, done + frame.samples
                self._container.mux(self._audio.encode(frame))
            self._container.mux(self._audio.encode())
        self._container.close()

    def _show_until(self, time_s: float) -> None:
        while self.start_s + len(self.times_s) / float(self.rate) < time_s - self._slack_s:
            frame = av.VideoFrame.from_numpy_buffer(self._shown.yuv, "yuv420p")
            frame.pts = len(self.times_s)
            self._container.mux(self._video.encode(frame))
            self.times_s.append(self._shown.time_s)
            self.matrices.append(self._shown.matrix)
