"""Decoding a part of a video: only the frames that will be looked at, and those that they are predicted from."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, dropwhile
from typing import Literal, cast

import av
from av.container import InputContainer

from pipelines.video.container import Packet, open_video, packets_of
from pipelines.video.frames import Frame
from pipelines.video.results import Part, Video

Skip = Literal["DEFAULT", "NONREF", "BIDIR"]

_STRETCH_S = 3
_STRETCH_BYTES = 32_000_000
_WORTH_SKIPPING_S = 1
_NOTICED_AFTER_S = 0.8  # the tracker runs behind the decoder
_SPIKE = 1.7  # a predicted frame this many times as large as any in the 2 s before has something new in it
_ZEROED = bytes(64)


class Reader:
    """Yields a frame for each look, with its time. Between two of them the caller may `peek` ahead and `skip`.

    Packets are read a stretch at a time, from one keyframe to another a few seconds later. The keyframe that starts
    the next part is this part's last look, so that the two can be joined.
    """

    def __init__(self, video: Video, part: Part, looks_per_s: float) -> None:
        self._video, self._part, self._looks_per_s = video, part, looks_per_s
        self.damaged_s = 0.0
        self._stretch: list[Packet] = []
        self._ahead: list[Packet] = []
        self._next: Packet | None = None
        self._sizes: list[int] = []
        self._peeked: list[tuple[float, Frame]] | None = None
        self._calm_from_s: float | None = None
        self._keyframe_s = 0.0
        self._skipped = False
        self._counted = 0

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        last_slot, end_pts = -1, self._part.end_pts
        for frame in self._decode():
            if self._video.first_pts is None:
                time_s, self._counted = self._counted / self._video.rate, self._counted + 1
            elif frame.pts is None or frame.pts < (self._part.start_pts or self._video.first_pts):
                continue
            else:
                time_s = self._seconds(frame.pts)
            if self._slot(time_s) > last_slot or (end_pts is not None and frame.pts == end_pts):
                last_slot = self._slot(time_s)
                yield time_s, Frame(frame, self._video.display)

    @property
    def end_s(self) -> float | None:
        """The time of the look that the next part starts with."""
        return None if self._part.end_pts is None else self._seconds(self._part.end_pts)

    @property
    def ends_early(self) -> bool:
        """Whether the keyframe after this stretch comes before its time, as when an encoder has noticed a cut."""
        return (
            self._next is not None and self._time(self._next) - self._keyframe_s < 0.98 * self._video.keyframes_apart_s
        )

    def just_passed_keyframe(self, time_s: float) -> bool:
        """A keyframe's size does not tell whether it brought anything new."""
        return any(p.is_keyframe and 0 <= time_s - self._time(p) < _NOTICED_AFTER_S for p in self._stretch)

    def peek(self) -> list[tuple[float, Frame]]:
        """Keyframes up to the end of this stretch, if it is worth skipping and its packets show nothing sudden."""
        if not self._ahead or self._next is None or self._video.first_pts is None:
            return []
        now_s = self._time(self._ahead[-1])
        if self._time(self._next) - now_s < _WORTH_SKIPPING_S:
            return []
        if self._calm_from_s is None:
            self._calm_from_s = self._last_spike_s() + _NOTICED_AFTER_S
        if now_s <= self._calm_from_s:
            return []
        if self._peeked is None:
            self._peeked = [] if any(map(self._is_damaged, self._ahead)) else self._keyframes(self._next)
        return [(time_s, frame) for time_s, frame in self._peeked if time_s >= now_s]

    def _last_spike_s(self) -> float:
        sizes, lately = self._sizes, math.ceil(2 * self._video.rate)
        for at, packet in zip(range(len(sizes) - 1, 0, -1), reversed(self._stretch), strict=False):
            if sizes[at] > _SPIKE * max(sizes[max(0, at - lately) : at]) > 0:
                return self._time(packet)
        return -math.inf

    def _keyframes(self, last: Packet) -> list[tuple[float, Frame]]:
        """One for each second ahead that has any, then `last`. None at all if one cannot be decoded alone."""
        inner = {int(self._time(packet)): packet for packet in reversed(self._ahead) if packet.is_keyframe}
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(self._stream.codec_context.name, "r"))
        decoder.extradata, decoder.thread_count = self._stream.codec_context.extradata, 1
        frames = []
        with suppress(av.FFmpegError):
            for packet in (*inner.values(), last):
                decoded = [*decoder.decode(packet), *decoder.decode(None)][:1]
                frames += [(self._time(packet), Frame(frame, self._video.display)) for frame in decoded]
                decoder.flush_buffers()
        return frames if len(frames) == len(inner) + 1 else []

    def skip(self) -> None:
        """Go on from the end of this stretch."""
        self._ahead.clear()
        self._skipped = True

    def _decode(self) -> Iterator[av.VideoFrame]:
        with open_video(self._video.path) as (container, self._stream):
            self._tick = float(self._stream.time_base or 0)
            codec = self._stream.codec_context
            # H.264 and HEVC in MP4 or Matroska escape every run of zeros, so a long one is damage.
            self._never_zeros = codec.name in ("h264", "hevc") and (codec.extradata or b"")[:1] == b"\1"
            broken_at_s: float | None = None
            begun = self._part.start_pts is not None
            for stretch, following in self._stretches(container):
                self._stretch, self._next = stretch, following
                skips = self._skips(stretch)
                self._sizes = self._sizes[-240:] + [0 if packet.is_keyframe else packet.size for packet in stretch]
                self._ahead, self._peeked, self._calm_from_s = stretch[::-1], None, None
                self._keyframe_s = max((self._time(packet) for packet in stretch if packet.is_keyframe), default=0)
                while self._ahead:
                    packet = self._ahead.pop()
                    if broken_at_s is not None:  # every frame up to the next keyframe would inherit the damage
                        if not packet.is_keyframe:
                            continue
                        self.damaged_s += self._time(packet) - broken_at_s
                        broken_at_s = None
                    codec.skip_frame = skips[len(stretch) - 1 - len(self._ahead)]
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
                if self._skipped:
                    self._skipped = False
                    codec.flush_buffers()
            if broken_at_s is not None:
                start_s = self._seconds(self._part.start_pts) if self._part.start_pts is not None else 0
                self.damaged_s += max(start_s + self._part.duration_s - broken_at_s, 1 / self._video.rate)
            with suppress(av.FFmpegError):
                yield from (frame for frame in codec.decode(None) if not frame.is_corrupt)

    def _stretches(self, container: InputContainer) -> Iterator[tuple[list[Packet], "Packet | None"]]:
        """Runs of packets, each with the keyframe that follows it, if one does."""
        stretch: list[Packet] = []
        size = 0
        for packet in self._packets(container):
            last = self._part.end_pts is not None and packet.pts == self._part.end_pts
            due = stretch and packet.is_keyframe and (last or self._time(packet) - self._time(stretch[0]) >= _STRETCH_S)
            if due or size > _STRETCH_BYTES:
                yield stretch, packet if packet.is_keyframe else None
                stretch, size = [], 0
            stretch.append(packet)
            size += packet.size + 1000
            if last:
                break
        yield stretch, None

    def _packets(self, container: InputContainer) -> Iterator[Packet]:
        start = self._part.start_pts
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
        self.damaged_s = self._part.duration_s
        return iter(())

    def _skips(self, stretch: list[Packet]) -> list[Skip]:
        """For each packet, the kinds of frame that the decoder may pass over while leaving one for every look."""
        if self._video.first_pts is None:
            return ["DEFAULT"] * len(stretch)
        slots = [self._slot(self._time(packet)) for packet in stretch]
        latest, anchors = -math.inf, {}
        for index, packet in enumerate(stretch):
            if (packet.pts or 0) > latest:  # shown after all that came before it: an I- or a P-frame
                latest, anchors[index] = packet.pts or 0, slots[index]
        if self._stream.codec_context.name == "libdav1d":  # it reads the setting once, and reorders out of sight
            return ["NONREF" if self._video.rate >= 4 * self._looks_per_s else "DEFAULT"] * len(stretch)
        chosen = {slot: index for index, slot in reversed(list(enumerate(slots)))}
        chosen |= {slot: index for index, slot in reversed(anchors.items())}
        spare: Skip = "BIDIR" if self._video.can_skip_b_frames and anchors.keys() >= set(chosen.values()) else "NONREF"
        return ["DEFAULT" if chosen[slot] == index else spare for index, slot in enumerate(slots)]

    def _is_damaged(self, packet: Packet) -> bool:
        return packet.is_corrupt or (self._never_zeros and _ZEROED in bytes(packet))

    def _slot(self, time_s: float) -> int:
        return math.floor(time_s * self._looks_per_s + 1e-6)

    def _seconds(self, pts: int) -> float:
        return round((pts - (self._video.first_pts or 0)) * self._tick, 6)

    def _time(self, packet: Packet) -> float:
        if self._video.first_pts is None or packet.pts is None:
            return self._counted / self._video.rate
        return self._seconds(packet.pts)
