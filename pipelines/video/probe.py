"""What a video is, from its headers, its packets' times and its first frame."""

from bisect import bisect_left
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from facemill.pipelines.video.container import Packet, open_video, packets_of
from facemill.pipelines.video.errors import BadVideoError, refuse_over
from facemill.pipelines.video.frames import Frame, display_of
from facemill.pipelines.video.results import Display, Part, Video
from facemill.pipelines.video.settings import LimitSettings

_PART_S = 6, 90
_TRIAL_PACKETS = 13
_TRIAL_FROM_S = 15  # in a shorter video the trial costs more than it can save


def probe(path: Path, limits: LimitSettings) -> tuple[Video, list[Part]]:
    with open_video(path) as (container, stream):
        codec, tick = stream.codec_context, float(stream.time_base or 0)
        refuse_over(codec.width * codec.height / 1e6, limits.max_megapixels, "megapixels", "max_megapixels")
        refuse_over((container.duration or 0) / av.time_base / 3600, limits.max_hours, "hours", "max_hours")
        index = _Index(container, stream)
        first = index.first_frame
        if first is None:
            raise BadVideoError("none of its frames can be decoded")
        refuse_over(first.width * first.height / 1e6, limits.max_megapixels, "megapixels", "max_megapixels")
        aspect = float(stream.sample_aspect_ratio or 1)
        display = display_of(first, aspect if 1 / 4 <= aspect <= 4 else 1)  # anything else is a damaged header
        picture, name = Frame(first, display), codec.codec.canonical_name
        # AVI has no presentation times, so frames that are reordered come out with the wrong ones.
        timed = index.timed and first.pts is not None and not (container.format.name == "avi" and codec.has_b_frames)
        rate = float(stream.guessed_rate or 0)
        rate = rate if 1 <= rate <= 240 else 25
        missing_s = index.missing_s(container, stream)
    if timed and first.pts is not None:
        parts = _parts([pts for pts in index.keyframes if pts > first.pts], first.pts, index.end_pts, tick)
    else:
        parts = [Part(None, None, index.packets / rate)]
    held_s = sum(part.duration_s for part in parts)
    refuse_over(held_s / 3600, limits.max_hours, "hours", "max_hours")
    can_skip = timed and index.reordered and held_s >= _TRIAL_FROM_S and _b_frames_are_spare(path, index.busiest())
    apart_s = _longest_gap(index.keyframes) * tick
    first_pts = first.pts if timed else None
    return Video(
        path, name, picture.width, picture.height, display, first_pts, rate, held_s + missing_s, apart_s, can_skip
    ), parts


class _Index:
    """One quick read through the packets. It keeps a few numbers for each keyframe."""

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self.first_frame: av.VideoFrame | None = None
        self.keyframes: list[int] = []
        self.packets = self.end_pts = 0
        self.timed, self.reordered = True, False
        self._openings: list[int] = []
        self._file_end_s = 0.0
        latest, since_keyframe, repeats = -(2**63), _TRIAL_PACKETS, 0
        # Without a duration of its own, the picture is judged by the file's, which the sound may set.
        for packet in packets_of(container, stream) if stream.duration else packets_of(container):
            pts = packet.pts
            if not stream.duration and pts is not None:
                self._file_end_s = max(self._file_end_s, (pts + (packet.duration or 0)) * float(packet.time_base))
            if packet.stream_index != stream.index:
                continue
            self.packets += 1
            if self.first_frame is None:
                self._decode(stream, packet)
            if pts is None:
                self.timed = False
                continue
            if packet.is_keyframe:
                self.keyframes.append(pts)
                self._openings.append(0)
                since_keyframe = 0
            elif (since_keyframe := since_keyframe + 1) < _TRIAL_PACKETS:
                self._openings[-1] += packet.size
            self.reordered |= pts < latest
            repeats += pts == latest
            if pts > latest and not packet.is_discard:
                latest, self.end_pts = pts, pts + (packet.duration or 0)
        if self.first_frame is None:
            self._decode(stream, None)
        self.timed &= repeats < self.packets / 2 and all(a < b for a, b in pairwise(self.keyframes))

    def busiest(self) -> int | None:
        """The keyframe with the most change just after it."""
        return self.keyframes[int(np.argmax(self._openings))] if self.keyframes else None

    def missing_s(self, container: InputContainer, stream: VideoStream) -> float:
        """How much the headers promise beyond the last packet. Less than half a second is loose bookkeeping."""
        if not self.timed:
            return 0
        if stream.duration:
            missing = ((stream.start_time or 0) + stream.duration - self.end_pts) * float(stream.time_base or 0)
        else:
            missing = (container.duration or 0) / av.time_base - self._file_end_s
        return missing if missing > 0.5 else 0

    def _decode(self, stream: VideoStream, packet: "Packet | None") -> None:
        with suppress(av.FFmpegError):  # a recording may begin in the middle of a group of pictures
            self.first_frame = next(iter(stream.decode(packet)), None)


def _longest_gap(keyframes: list[int]) -> int:
    return max((later - pts for pts, later in pairwise(keyframes)), default=0)


def _parts(keyframes: list[int], first_pts: int, end_pts: int, tick: float) -> list[Part]:
    """Long parts first and short ones last, so that workers finish together. They depend on the video alone."""
    starts, apart = [first_pts], _longest_gap(keyframes)
    while True:
        length = min(max((end_pts - starts[-1]) * tick / 3.5, _PART_S[0]), _PART_S[1]) / tick
        at = bisect_left(keyframes, starts[-1] + length)
        # A keyframe that comes early marks a cut, where no face has to be followed from one part into the next.
        near = range(
            max(1, bisect_left(keyframes, starts[-1] + 0.7 * length)), bisect_left(keyframes, starts[-1] + 1.5 * length)
        )
        at = next((n for n in near if keyframes[n] - keyframes[n - 1] < 0.98 * apart), at)
        if at == len(keyframes) or (end_pts - keyframes[at]) * tick < _PART_S[0] / 2:
            break
        starts.append(keyframes[at])
    return [
        Part(None if start == first_pts else start, None if end == end_pts else end, max(0, end - start) * tick)
        for start, end in pairwise([*starts, end_pts])
    ]


def _b_frames_are_spare(path: Path, keyframe: int | None) -> bool:
    """Whether the other frames decode to the very same pixels without the B-frames.

    Many encoders let P-frames borrow from B-frames. Skipping those would smear the picture, with no error.
    """
    decoded: list[dict[int | None, bytes]] = []
    for skip in ("BIDIR", "NONREF"):
        with open_video(path) as (container, stream), suppress(av.FFmpegError):
            container.seek(keyframe or 0, stream=stream)
            stream.codec_context.skip_frame = skip
            packets = [*islice(packets_of(container, stream), _TRIAL_PACKETS), None]
            frames = [frame for packet in packets for frame in stream.decode(packet)]
            decoded.append({frame.pts: Frame(frame, Display()).luma_plane[::3].tobytes() for frame in frames})
    return len(decoded) == 2 and len(decoded[0]) >= 4 and decoded[0].items() <= decoded[1].items()
