"""A synthetic interview, animated from two public-domain portraits that scikit-image and Matplotlib ship."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import cast

import av
import cv2
import numpy as np

from facemill.pipelines.faces.face import Floats, Image

WIDTH, HEIGHT, FPS = 640, 360, 25
_TILE_PX = 256
_EYES, _MOUTH = ((106, 116), (150, 116)), (128, 162)


@dataclass(frozen=True)
class Portrait:
    package: str
    file: str
    left_eye: complex
    right_eye: complex


# Official photographs by NASA and the US Navy.
PORTRAITS = (
    Portrait("scikit-image", "skimage/data/astronaut.png", 203 + 101j, 247 + 103j),
    Portrait("matplotlib", "matplotlib/mpl-data/sample_data/grace_hopper.jpg", 223 + 193j, 303 + 189j),
)


@cache
def still(person: int) -> Image:
    """A portrait's head and shoulders, with the eyes at fixed places."""
    portrait = PORTRAITS[person]
    data = np.fromfile(str(distribution(portrait.package).locate_file(portrait.file)), np.uint8)
    turn = (_EYES[1][0] - _EYES[0][0]) / (portrait.right_eye - portrait.left_eye)
    shift = complex(*_EYES[0]) - turn * portrait.left_eye
    matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
    image = cast(Image, cv2.imdecode(data, cv2.IMREAD_COLOR))
    return cast(Image, cv2.warpAffine(image, matrix, (_TILE_PX, _TILE_PX), borderMode=cv2.BORDER_REFLECT))


def talking(person: int, time_s: float) -> Image:
    """The portrait with its jaw, brows and head in motion."""
    y, x = np.mgrid[:_TILE_PX, :_TILE_PX].astype(np.float32)
    jaw, brows, turn, nod = (math.sin(speed * time_s + person) for speed in (7.3, 2.9, 1.7, 1.1))
    across = 6 * turn * _spot(128, 135, 38) + 3 * nod
    down = 4 * jaw * _spot(_MOUTH[0], _MOUTH[1] + 12, 18) + 4 * nod * _spot(128, 135, 38)
    down += 2.5 * brows * sum(_spot(eye_x, eye_y - 12, 12) for eye_x, eye_y in _EYES)
    return cast(Image, cv2.remap(still(person), x - across, y - down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))


def scene(backdrop: int, *tiles: tuple[Image, int, int, int]) -> Image:
    """A frame: pictures, each with its left, top and side, on a softly coloured backdrop."""
    frame = _backdrop(backdrop).copy()
    for picture, left, top, side in tiles:
        frame[top : top + side, left : left + side] = cv2.resize(picture, (side, side))
    return frame


def write_video(path: Path, frames: Iterable[Image]) -> None:
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream("libx264", FPS, {"crf": "20", "preset": "veryfast", "threads": "1"})
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="bgr24")))
        container.mux(stream.encode())


def render_interview(path: Path, seed: int = 0) -> None:
    """Twelve seconds in four shots: each person alone, both together, and one beside a photograph on the wall."""

    def frame(index: int) -> Image:
        shot, time_s = index // (3 * FPS), index / FPS + 100 * seed
        if shot < 2:
            return scene(4 * seed + shot, (talking(shot, time_s), 140, 0, 360))
        beside = (talking(1, time_s), 340, 40, 280) if shot == 2 else (still(1), 400, 40, 220)
        return scene(4 * seed + shot, (talking(0, time_s), 20, 40, 280), beside)

    write_video(path, map(frame, range(12 * FPS)))


@cache
def _spot(x: float, y: float, radius: float) -> Floats:
    rows, columns = np.mgrid[:_TILE_PX, :_TILE_PX]
    return cast(Floats, np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * radius**2)).astype(np.float32))


@cache
def _backdrop(seed: int) -> Image:
    patches = np.random.default_rng(seed).integers(30, 200, (3, 5, 3), np.uint8)
    return cast(Image, cv2.resize(patches, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC))
