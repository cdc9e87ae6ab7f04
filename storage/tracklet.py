"""One person's unbroken run of frames in a video, or the one face of a photo."""

from dataclasses import dataclass

from facemill.storage.records import Int32

VECTOR_TYPE = "<f2"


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
