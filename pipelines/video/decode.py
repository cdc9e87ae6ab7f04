"""Decode: only the frames that are wanted, and those that they are predicted from."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, dropwhile
from typing import Literal

import av
from av.container import InputContainer

from facemill.pipelines.video.container import Packet, open_video, packets_of
from facemill.pipelines.video.frames import Frame
from facemill.pipelines.video.records import Chunk, Video

Skip = Literal["DEFAULT", "NONREF", "BIDIR"]

_BATCH_BYTES = 32_000_000
_ZEROED = bytes(64)


class ChunkDecoder:
    def __init__(self, video: Video, chunk: Chunk) -> None:
        self._video, self._chunk = video, chunk
        self.damaged_s = 0.0
        self._counted = 0

    def sampled(self, per_s: float) -> Iterator[tuple[float, Frame]]:
        """One frame, with its time, for each interval of `1 / per_s` seconds."""
        last_slot, start_s, end_pts = -1, self._chunk.gops[0].start_s, self._chunk.gops[-1].end_pts
        for frame in self._decode(per_s):
            if self._video.first_pts is None:
                time_s, self._counted = self._counted / self._video.rate, self._counted + 1
            elif frame.pts is None or (time_s := self._seconds(frame.pts)) < start_s:
                continue
            if (slot := _slot(time_s, per_s)) > last_slot or (end_pts is not None and frame.pts == end_pts):
                last_slot = slot
                yield time_s, Frame(frame, self._video.display)

    def surveyed(self) -> Iterator[tuple[float, float, Frame | None]]:
        """The frames at each GOP's `survey_times`, with their times and the next. None for an unreadable GOP."""
        with open_video(self._video.path) as (container, self._stream):
            codec, gops = self._stream.codec_context, iter(self._chunk.gops)
            codec.skip_frame = "BIDIR" if self._video.can_skip_b_frames else "NONREF"
            codec.options = {"skip_loop_filter": "all"}  # too slight to matter to who is there
            gop, due = None, list[float]()
            for packet in self._packets(container):
                if gop is None or (packet.is_keyframe and packet.pts == gop.end_pts):
                    if due and gop:
                        yield gop.start_s, gop.end_s, None
                    if (gop := next(gops, None)) is None:
                        return
                    codec.flush_buffers()
                    due = gop.survey_times[::-1]
                if self._is_damaged(packet):
                    due.clear()
                    yield gop.start_s, gop.end_s, None
                elif due:
                    with suppress(av.FFmpegError):
                        last = self._time(packet) >= due[0]
                        for frame in codec.decode(packet) + (codec.decode(None) if last else []):
                            if due and frame.pts is not None and (time_s := self._seconds(frame.pts)) >= due[-1]:
                                due = [later_s for later_s in due if later_s > time_s]
                                picture = None if frame.is_corrupt else Frame(frame, self._video.display)
                                yield time_s, due[-1] if due else gop.end_s, picture
            yield from ((unread.start_s, unread.end_s, None) for unread in chain([gop] if gop and due else [], gops))

    def _decode(self, per_s: float) -> Iterator[av.VideoFrame]:
        with open_video(self._video.path) as (container, self._stream):
            codec = self._stream.codec_context
            broken_at_s: float | None = None
            begun = self._chunk.gops[0].start_pts is not None
            for packets in self._batches(container):
                for packet, skip in zip(packets, self._skips(packets, per_s), strict=True):
                    if broken_at_s is not None:  # every frame up to the next keyframe would inherit the damage
                        if not packet.is_keyframe:
                            continue
                        self.damaged_s += self._time(packet) - broken_at_s
                        broken_at_s = None
                    codec.skip_frame = skip
                    try:
                        frames = None if self._is_damaged(packet) else codec.decode(packet)
                    except av.FFmpegError:
                        frames = None
                    if frames is not None and not any(frame.is_corrupt for frame in frames):
                        begun |= bool(frames)
                        yield from frames
                    elif begun:
                        broken_at_s = self._time(packet)
                        codec.flush_buffers()
            if broken_at_s is not None:
                self.damaged_s += max(self._chunk.gops[-1].end_s - broken_at_s, 1 / self._video.rate)
            with suppress(av.FFmpegError):
                yield from (frame for frame in codec.decode(None) if not frame.is_corrupt)

    def _batches(self, container: InputContainer) -> Iterator[list[Packet]]:
        """The chunk's packets, a GOP at a time."""
        batch: list[Packet] = []
        size, ends = 0, {gop.end_pts for gop in self._chunk.gops} - {None}
        for packet in self._packets(container):
            if packet.pts in ends or size > _BATCH_BYTES:
                yield batch
                batch, size = [], 0
            if packet.pts is not None and packet.pts == self._chunk.gops[-1].end_pts:
                batch = [packet] if self._chunk.continued else []
                break
            batch.append(packet)
            size += packet.size + 1000
        yield batch

    def _skips(self, packets: list[Packet], per_s: float) -> list[Skip]:
        """For each packet, the kinds of frame that the decoder may pass over while leaving one in every interval."""
        if self._video.first_pts is None:
            return ["DEFAULT"] * len(packets)
        if self._stream.codec_context.name == "libdav1d":  # it reads the setting once, and reorders out of sight
            return ["NONREF" if self._video.rate >= 4 * per_s else "DEFAULT"] * len(packets)
        slots = [_slot(self._time(packet), per_s) for packet in packets]
        latest, anchors = -math.inf, {}
        for index, packet in enumerate(packets):
            if (packet.pts or 0) > latest:  # shown after all that came before it: an I- or a P-frame
                latest, anchors[index] = packet.pts or 0, slots[index]
        chosen = {slot: index for index, slot in reversed(list(enumerate(slots)))}
        chosen |= {slot: index for index, slot in reversed(anchors.items())}
        skip: Skip = "BIDIR" if self._video.can_skip_b_frames and anchors.keys() >= set(chosen.values()) else "NONREF"
        return ["DEFAULT" if chosen[slot] == index else skip for index, slot in enumerate(slots)]

    def _packets(self, container: InputContainer) -> Iterator[Packet]:
        start, self._tick = self._chunk.gops[0].start_pts, float(self._stream.time_base or 0)
        codec = self._stream.codec_context
        # H.264 and HEVC in MP4 or Matroska escape every run of zeros, so a long one is damage.
        self._never_zeros = codec.name in ("h264", "hevc") and (codec.extradata or b"")[:1] == b"\1"
        if start is None:
            return packets_of(container, self._stream)
        for lead_s in (0, 10, 100, 100_000):  # a file with no index seeks only roughly
            with suppress(av.FFmpegError):
                container.seek(max(start - round(lead_s / self._tick), self._video.first_pts or 0), stream=self._stream)
            packets = dropwhile(
                lambda p: not p.is_keyframe or (p.pts or 0) < start, packets_of(container, self._stream)
            )
            if (first := next(packets, None)) is not None and first.pts == start:
                return chain([first], packets)
        self.damaged_s = self._chunk.duration_s
        return iter(())

    def _is_damaged(self, packet: Packet) -> bool:
        return packet.is_corrupt or (self._never_zeros and _ZEROED in bytes(packet))

    def _seconds(self, pts: int) -> float:
        return round((pts - (self._video.first_pts or 0)) * self._tick, 6)

    def _time(self, packet: Packet) -> float:
        if self._video.first_pts is None or packet.pts is None:
            return self._counted / self._video.rate
        return self._seconds(packet.pts)


def _slot(time_s: float, per_s: float) -> int:
    return math.floor(time_s * per_s + 1e-6)
