"""What workers run for a preview: a part of a video, with what the build found drawn on it."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from facemill.pipelines.clips.camera import to_yuv
from facemill.pipelines.clips.encode import h264_stream
from facemill.pipelines.clips.frames import SpanDecoder
from facemill.pipelines.faces.face import SAME_BOX, Floats, Image, iou
from facemill.pipelines.faces.picture import warp
from facemill.pipelines.video.container import open_video, packets_of
from facemill.pipelines.video.frames import Frame
from facemill.pipelines.video.records import Gop, Video
from facemill.storage.tracks import interpolated

Colour = tuple[int, int, int]
KEPT, SAMPLE, DROPPED, NEUTRAL = (90, 220, 60), (0, 225, 255), (90, 90, 255), (255, 255, 255)
_UNDECODED = (110, 110, 110)

_LONGER_SIDE_PX, _BAR_PX, _LINE_PX = 960, 40, 18
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.5
_TICK = Fraction(1, 90_000)
_CUT_SHOWN_S = 0.4
_X264 = {"preset": "superfast", "crf": "25", "bf": "0", "threads": "1"}
"""With no B-frames, packets are in the order shown, so parts can be joined."""


@dataclass(frozen=True)
class Mark:
    """A box that is drawn from one time to another."""

    trajectory: Floats
    start_s: float
    end_s: float
    colour: Colour
    lines: tuple[str, ...]


@dataclass
class Overlay:
    duration_s: float
    only_faces: bool
    """Everything outside the kept tracks is black."""
    marks: list[Mark] = field(default_factory=list)
    """Kept tracks come first. A dropped face is not drawn where a face is already."""
    cuts_s: list[float] = field(default_factory=list)
    undecoded: list[tuple[float, float]] = field(default_factory=list)
    samples_s: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class PreviewPart:
    video: Video
    gops: list[Gop]
    start_s: float
    end_s: float
    overlay: Overlay
    path: Path


def draw_part(part: PreviewPart) -> bool:
    """Returns whether it has any frame."""
    video, overlay, drawn = part.video, part.overlay, False
    scale = _LONGER_SIDE_PX / max(video.width, video.height)
    size = 2 * max(round(video.width * scale / 2), 1), 2 * max(round(video.height * scale / 2), 1)
    bar = _timeline(overlay, size[0])
    with av.open(f"file:{part.path}", "w", "mp4") as container:
        rate = Fraction(video.rate).limit_denominator(1001)
        stream = h264_stream(container, (size[0], size[1] + _BAR_PX), rate, _X264)
        stream.codec_context.time_base = stream.time_base = _TICK
        for time_s, picture, _ in SpanDecoder(video, part.gops, [(part.start_s, part.end_s)]).frames():
            if part.start_s <= time_s < part.end_s:
                image = np.vstack([_marked(picture, time_s, overlay, size), bar])
                _write_status(image, time_s, overlay)
                frame = av.VideoFrame.from_numpy_buffer(to_yuv(image), "yuv420p")
                frame.pts, frame.time_base, drawn = round(time_s / _TICK), _TICK, True
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return drawn


def join_parts(parts: list[Path], out: Path) -> None:
    """Without encoding again. Each part's timestamps are the video's own, and the first becomes 0."""
    with av.open(f"file:{out}", "w", "mp4", options={"movflags": "+faststart"}) as container:
        joined, zero = None, None
        for part in parts:
            with open_video(part) as (source, stream):
                joined = joined or container.add_stream_from_template(stream)
                for packet in packets_of(source, stream):
                    zero = packet.pts if zero is None else zero
                    packet.pts = packet.dts = (packet.pts or 0) - (zero or 0)
                    packet.stream = joined
                    container.mux(packet)


def _marked(picture: Frame, time_s: float, overlay: Overlay, size: tuple[int, int]) -> Image:
    scale = min(size[0] / picture.width, size[1] / picture.height)
    whole = warp(picture, scale * np.eye(2, 3), size)
    image = np.zeros_like(whole) if overlay.only_faces else whole
    shown: list[tuple[Mark, Floats]] = []
    for mark in (mark for mark in overlay.marks if mark.start_s - 1e-4 <= time_s <= mark.end_s + 1e-4):
        box_xyxy = interpolated(mark.trajectory[:, :5], np.array([time_s]))[0, 1:] * scale
        if mark.colour != DROPPED or all(iou(box_xyxy, other) <= SAME_BOX for _, other in shown):
            shown.append((mark, box_xyxy))
    boxes = [(mark, box_xyxy.round().clip(0).astype(int).tolist()) for mark, box_xyxy in shown]
    for x0, y0, x1, y1 in (box for mark, box in boxes if overlay.only_faces and mark.colour == KEPT):
        image[y0:y1, x0:x1] = whole[y0:y1, x0:x1]
    for mark, (x0, y0, x1, y1) in boxes:
        cv2.rectangle(image, (x0, y0), (x1, y1), mark.colour, 4 if mark.colour == SAMPLE else 2)
        top = y0 - _LINE_PX - 2 if mark.colour == SAMPLE else min(y1 + 2, size[1] - _LINE_PX * len(mark.lines))
        for number, line in enumerate(mark.lines):
            _write(image, line, x0, max(top, 0) + number * _LINE_PX, mark.colour)
    return image


def _timeline(overlay: Overlay, width: int) -> Image:
    """The whole video from left to right, with what was left undecoded, the cuts and the samples."""
    bar, px_per_s = np.zeros((_BAR_PX, width, 3), np.uint8), (width - 1) / max(overlay.duration_s, 1e-3)
    bar[-16:] = 35
    for start_s, end_s in overlay.undecoded:
        bar[-16:, round(start_s * px_per_s) : round(end_s * px_per_s) + 1] = _UNDECODED
    for rows, times_s, colour in ((np.s_[-16:-8], overlay.cuts_s, NEUTRAL), (np.s_[-8:], overlay.samples_s, SAMPLE)):
        bar[rows, np.rint(np.multiply(times_s, px_per_s)).astype(int).clip(0, width - 1)] = colour
    return bar


def _write_status(image: Image, time_s: float, overlay: Overlay) -> None:
    height, width = image.shape[:2]
    x = round(time_s / max(overlay.duration_s, 1e-3) * (width - 1))
    cv2.line(image, (x, height - 18), (x, height), KEPT, 2)
    text = f"{time_s:.2f} s"
    if bisect_left(overlay.cuts_s, time_s - _CUT_SHOWN_S) < bisect_right(overlay.cuts_s, time_s):
        text += "   CUT"
        cv2.rectangle(image, (0, 0), (width - 1, height - _BAR_PX - 1), NEUTRAL, 4)
    if any(start_s <= time_s < end_s for start_s, end_s in overlay.undecoded):
        text += "   left undecoded (video.enough_samples)"
        image[:-_BAR_PX] //= 2
    _write(image, text, 4, height - _BAR_PX + 2, NEUTRAL)


def _write(image: Image, text: str, left: int, top: int, colour: Colour) -> None:
    width = cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)[0][0] + 6
    left = max(min(left, image.shape[1] - width), 0)
    image[top : top + _LINE_PX, left : left + width] //= 4
    cv2.putText(image, text, (left + 3, top + _LINE_PX - 5), _FONT, _FONT_SCALE, colour, 1, cv2.LINE_AA)
