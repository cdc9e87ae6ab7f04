"""What a video is, from its headers, its packets' times and its first frame."""

from array import array
from bisect import bisect_left
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from numpy.lib.stride_tricks import sliding_window_view

from facemill.pipelines import thresholds
from facemill.pipelines.video.container import Packet, open_video, packets_of
from facemill.pipelines.video.errors import BadVideoError, refuse_over
from facemill.pipelines.video.frames import Frame, display_of
from facemill.pipelines.video.records import Display, Gop, Video
from facemill.pipelines.video.settings import LimitSettings

_RECENT_PACKETS = 25
_TRIAL_PACKETS = 13
_TRIAL_FROM_S = 15  # in a shorter video the trial costs more than it can save


def probe(path: Path, limits: LimitSettings) -> tuple[Video, list[Gop]]:
    with open_video(path) as (container, stream):
        codec, tick = stream.codec_context, float(stream.time_base or 0)
        refuse_over(codec.width * codec.height / 1e6, limits.max_megapixels, "megapixels", "max_megapixels")
        refuse_over((container.duration or 0) / av.time_base / 3600, limits.max_hours, "hours", "max_hours")
        index = _Index(container, stream)
        if (first := index.first_frame) is None:
            raise BadVideoError("none of its frames can be decoded")
        refuse_over(first.width * first.height / 1e6, limits.max_megapixels, "megapixels", "max_megapixels")
        aspect = float(stream.sample_aspect_ratio or 1)
        display = display_of(first, aspect if 1 / 4 <= aspect <= 4 else 1)  # anything else is a damaged header
        picture, name = Frame(first, display), codec.codec.canonical_name
        # AVI has no presentation times, so frames that are reordered come out with the wrong ones.
        timed = index.timed and first.pts is not None and not (container.format.name == "avi" and codec.has_b_frames)
        rate = float(stream.guessed_rate or 0)
        rate = rate if 1 <= rate <= 240 else 25
    gops = index.gops(first.pts or 0, tick) if timed else [Gop(None, None, 0, len(index.pts) / rate)]
    held_s = gops[-1].end_s
    refuse_over(held_s / 3600, limits.max_hours, "hours", "max_hours")
    can_skip = timed and index.reordered and held_s >= _TRIAL_FROM_S and _b_frames_are_spare(path, index.busiest())
    duration_s = held_s + (index.missing_s if timed and index.missing_s > 0.5 else 0)  # less is loose bookkeeping
    first_pts = first.pts if timed else None
    return Video(path, name, picture.width, picture.height, display, first_pts, rate, duration_s, can_skip), gops


class _Index:
    """One quick read through the packets. It keeps a few numbers for each."""

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self.first_frame, self.timed, numbers, file_end_s = None, True, array("q"), 0.0
        # Without a duration of its own, the picture is judged by the file's, which the sound may set.
        for packet in packets_of(container, stream) if stream.duration else packets_of(container):
            end = (packet.pts or 0) + (packet.duration or 0)
            file_end_s = file_end_s if stream.duration else max(file_end_s, end * float(packet.time_base or 0))
            if packet.stream_index == stream.index:
                self.first_frame = self.first_frame or _first_frame(stream, packet)
                self.timed &= packet.pts is not None
                numbers.extend((packet.pts or 0, end, packet.size, packet.is_keyframe, packet.is_discard))
        self.first_frame = self.first_frame or _first_frame(stream, None)
        self.pts, ends, self._sizes, keys, discarded = np.reshape(numbers, (-1, 5)).T
        self._keys, steps = np.flatnonzero(keys), np.diff(self.pts)
        self._end_pts = max(ends[discarded == 0].tolist(), default=0)
        self.timed &= np.sum(steps == 0) < len(self.pts) / 2 and bool((np.diff(self.pts[self._keys]) > 0).all())
        self.reordered = bool((steps < 0).any())
        self.missing_s = (container.duration or 0) / av.time_base - file_end_s  # what the headers promise beyond them
        if stream.duration:
            self.missing_s = ((stream.start_time or 0) + stream.duration - self._end_pts) * float(stream.time_base or 0)

    def gops(self, first_pts: int, tick: float) -> list[Gop]:
        """Very short ones are taken together, unless a cut parts them."""
        edges = [first_pts, *(pts for pts in self.pts[self._keys].tolist() if first_pts < pts < self._end_pts)]
        full, cuts, gops, start = 0.98 * max(np.diff(edges), default=0), self._cuts(), list[Gop](), first_pts
        for keyframe, end in pairwise([*edges, max(self._end_pts, first_pts)]):
            early = (last := end >= self._end_pts) or bool(end - keyframe < full)
            if early or (end - start) * tick >= thresholds.SHORTEST_GOP_S:
                inner = cuts[bisect_left(cuts, start) : bisect_left(cuts, end)]
                start_s, end_s, *cuts_s = (round((pts - first_pts) * tick, 6) for pts in (start, end, *inner))
                gops.append(Gop(start if gops else None, None if last else end, start_s, end_s, tuple(cuts_s), early))
                start = end
        return gops

    def busiest(self) -> int:
        """The keyframe with the most change just after it."""
        openings = {int(self.pts[key]): self._sizes[key + 1 : key + _TRIAL_PACKETS].sum() for key in self._keys}
        return max(openings, key=openings.__getitem__, default=0)

    def _cuts(self) -> list[int]:
        """The packets that are large beside their keyframe, and beside the others just before them."""
        rest = np.delete(np.arange(len(self.pts)), self._keys)
        sizes, keyframe = self._sizes[rest], np.r_[0, self._sizes[self._keys]][np.searchsorted(self._keys, rest)]
        recent = sliding_window_view(np.pad(sizes, (_RECENT_PACKETS, 0)), _RECENT_PACKETS)[:-1].max(axis=1)
        least = np.maximum(thresholds.CUT_PACKET_OF_KEYFRAME * keyframe, thresholds.CUT_PACKET_OF_RECENT * recent)
        return sorted(self.pts[rest][sizes > least].tolist())


def _first_frame(stream: VideoStream, packet: "Packet | None") -> av.VideoFrame | None:
    with suppress(av.FFmpegError):  # a recording may begin in the middle of a group of pictures
        return next(iter(stream.decode(packet)), None)
    return None


def _b_frames_are_spare(path: Path, keyframe: int) -> bool:
    """Whether the other frames decode to the very same pixels without the B-frames.

    Many encoders let P-frames borrow from B-frames. Skipping those would smear the picture, with no error.
    """
    decoded: list[dict[int | None, bytes]] = []
    for skip in ("BIDIR", "NONREF"):
        with open_video(path) as (container, stream), suppress(av.FFmpegError):
            container.seek(keyframe, stream=stream)
            stream.codec_context.skip_frame = skip
            packets = [*islice(packets_of(container, stream), _TRIAL_PACKETS), None]
            frames = [frame for packet in packets for frame in stream.decode(packet)]
            decoded.append({frame.pts: Frame(frame, Display()).luma_plane[::3].tobytes() for frame in frames})
    return len(decoded) == 2 and len(decoded[0]) >= 4 and decoded[0].items() <= decoded[1].items()
