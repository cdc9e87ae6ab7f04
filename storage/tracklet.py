"""One person's unbroken run of frames in a video, or the one face of a photo."""

import zlib
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from facemill.storage.records import Int32

VECTOR_TYPE = "<f2"

Trajectory = npt.NDArray[np.floating]
"""A row for each sampled frame: its time, the box's four numbers and the landmarks' ten."""

_STEPS_PER_UNIT = np.array([1e6, *[2] * 14])  # microseconds and half pixels


@dataclass(slots=True, kw_only=True)
class Tracklet:
    """Defines the tracklet columns. A job gives those down to `same_person_cosine`; a commit adds the rest."""

    tracklet_id: str
    start_s: float
    end_s: float
    screen_s: float = 0
    """The time on screen that it stands for, if that is more than its own: stretches between may be undecoded."""
    tracked: bool = True
    """The times are the track's own. If not, they are those of its first and last samples."""
    track: bytes = b""
    """Its boxes and landmarks, as `pack_track` gives them. Empty unless `tracked`."""
    placed: bool = True
    """False for a fragment that may be anyone in its video, and so never stands for a different person."""
    vector: bytes = b""
    """The mean of its faces' unit embeddings, as `VECTOR_TYPE`. Empty where none was computed."""
    embedder: str = ""
    """The SHA-256 of the model that gave the vector."""
    same_person_cosine: float = 0
    """That model's own threshold between one person and two."""

    source_id: str = ""
    shot: Int32 = 0
    local_id: str = ""
    """The label that its source's job gave it, before people were linked across sources."""
    identity_id: str = ""
    split: str = ""
    samples: int = 0
    """Original samples, counting every crop."""
    turn_deg: float = 0
    """The mean of its samples' absolute yaw."""


def pack_track(trajectory: Trajectory) -> bytes:
    """Each column's differences from frame to frame, zigzag-coded, split into byte planes and deflated."""
    deltas = np.diff(np.rint(trajectory * _STEPS_PER_UNIT).astype("<i8"), axis=0, prepend=0)
    zigzag = np.ascontiguousarray((deltas << 1) ^ (deltas >> 63), "<i8")
    return zlib.compress(zigzag.view(np.uint8).reshape(*deltas.shape, 8).T.tobytes())


def unpack_track(track: bytes) -> Trajectory:
    planes = np.frombuffer(zlib.decompress(track), np.uint8).reshape(8, len(_STEPS_PER_UNIT), -1)
    zigzag = np.ascontiguousarray(planes.T).view("<i8")[..., 0]
    return np.asarray(np.cumsum((zigzag >> 1) ^ -(zigzag & 1), axis=0) / _STEPS_PER_UNIT)
