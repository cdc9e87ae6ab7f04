"""What a video is, from its headers, its packets' times and its first frame."""

from bisect import bisect_left
from collections import deque
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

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
    gops = index.gops(first.pts or 0, tick) if timed else [Gop(None, None, 0, index.packets / rate)]
    held_s = gops[-1].end_s
    refuse_over(held_s / 3600, limits.max_hours, "hours", "max_hours")
    can_skip = timed and index.reordered and held_s >= _TRIAL_FROM_S and _b_frames_are_spare(path, index.busiest())
    first_pts = first.pts if timed else None
    return Video(
        path, name, picture.width, picture.height, display, first_pts, rate, held_s + missing_s, can_skip
    ), gops


class _Index:
    """One quick read through the packets. It keeps a few numbers for each keyframe."""

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self.first_frame: av.VideoFrame | None = None
        self.keyframes: list[int] = []
        self.packets = self.end_pts = 0
        self.timed, self.reordered = True, False
        self._openings: list[int] = []
        self._cuts: list[int] = []
        self._file_end_s = 0.0
        recent, keyframe_size = deque([0], _RECENT_PACKETS), 0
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
                since_keyframe, keyframe_size = 0, packet.size
            else:
                if (since_keyframe := since_keyframe + 1) < _TRIAL_PACKETS:
                    self._openings[-1] += packet.size
                large = (size := packet.size) > thresholds.CUT_PACKET_OF_KEYFRAME * keyframe_size
                if large and size > thresholds.CUT_PACKET_OF_RECENT * max(recent):
                    self._cuts.append(pts)
                recent.append(size)
            self.reordered |= pts < latest
            repeats += pts == latest
            if pts > latest and not packet.is_discard:
                latest, self.end_pts = pts, pts + (packet.duration or 0)
        if self.first_frame is None:
            self._decode(stream, None)
        self.timed &= repeats < self.packets / 2 and all(a < b for a, b in pairwise(self.keyframes))

    def gops(self, first_pts: int, tick: float) -> list[Gop]:
        """Very short ones are taken together, unless a cut parts them."""
        edges = [first_pts, *(pts for pts in self.keyframes if first_pts < pts < self.end_pts)]
        full = 0.98 * max((later - pts for pts, later in pairwise(edges)), default=0)
        cuts, gops, start = sorted(self._cuts), list[Gop](), first_pts
        for keyframe, end in pairwise([*edges, max(self.end_pts, first_pts)]):
            early = (last := end >= self.end_pts) or end - keyframe < full
            if early or (end - start) * tick >= thresholds.SHORTEST_GOP_S:
                inner = cuts[bisect_left(cuts, start) : bisect_left(cuts, end)]
                start_s, end_s, *cuts_s = (round((pts - first_pts) * tick, 6) for pts in (start, end, *inner))
                gops.append(Gop(start if gops else None, None if last else end, start_s, end_s, tuple(cuts_s), early))
                start = end
        return gops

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
