"""The whole picture that a face came from, read from its source's file if that is still on this machine."""

import math
from pathlib import Path
from typing import Any

import av
import numpy as np

from facemill.common.errors import FacemillError
from facemill.pipelines.faces.crops import encode_jpeg
from facemill.pipelines.faces.picture import Picture, warp
from facemill.pipelines.photos.still import Still
from facemill.pipelines.video.container import open_video, packets_of
from facemill.pipelines.video.errors import BadVideoError
from facemill.pipelines.video.frames import Frame, display_of

_SIDE_PX = 640


def source_frame(sample: dict[str, Any]) -> bytes:
    """A JPEG, for a sample as `SnapshotView.sample` gives it."""
    path = Path(sample["source"]["origin"])
    if not sample["has_frame"]:
        raise FileNotFoundError(path)
    try:
        picture: Picture = _frame_at(path, sample["time_s"]) if sample["source"]["kind"] == "video" else Still(path)
    except (BadVideoError, av.FFmpegError) as error:
        raise FacemillError(f"{path} cannot be read: {error}") from error
    scale = min(1, _SIDE_PX / max(picture.width, picture.height))
    size = math.ceil(picture.width * scale), math.ceil(picture.height * scale)
    return encode_jpeg(warp(picture, np.eye(2, 3) * scale, size), 85)


def _frame_at(path: Path, time_s: float) -> Frame:
    with open_video(path) as (container, stream):
        first = next((frame for packet in packets_of(container, stream) for frame in packet.decode()), None)
        if first is None or first.pts is None or not stream.time_base:
            raise BadVideoError("it has no timestamps")
        display = display_of(first, float(stream.sample_aspect_ratio or 1))
        wanted = first.pts + round(time_s / float(stream.time_base))
        for lead_s in (0, 10):  # a file with no index seeks only roughly
            container.seek(max(wanted - round(lead_s / float(stream.time_base)), 0), stream=stream)
            frame = next((f for f in container.decode(stream) if f.pts is not None and f.pts >= wanted), None)
            if frame is not None and frame.pts == wanted:
                return Frame(frame, display)
    raise BadVideoError(f"it has no frame at {time_s} s")
