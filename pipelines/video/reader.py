"""Decoding a part of a video: only the frames that will be looked at, and those that they are predicted from."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, dropwhile

import av
from av.container import InputContainer

from facemill.pipelines.video.container import Packet, open_video, packets_of
from facemill.pipelines.video.frames import Frame
from facemill.pipelines.video.results import Part, Video
from facemill.pipelines.video.stretch import Stretch, slot_of

_STRETCH_S = 3
_STRETCH_BYTES = 32_000_000


class Reader:
    """Yields a frame for each look, with its time. Between two of them the caller may skip the `stretch`.

    Packets are read a stretch at a time, from one keyframe to another a few seconds later. The keyframe that starts
    the next part is this part's last look, so that the two can be joined.
    """

    def __init__(self, video: Video, part: Part, looks_per_s: float) -> None:
        self._video, self._part, self._looks_per_s = video, part, looks_per_s
        self.damaged_s = 0.0
        self.stretch: Stretch | None = None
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
            slot = slot_of(time_s, self._looks_per_s)
            if slot > last_slot or (end_pts is not None and frame.pts == end_pts):
                last_slot = slot
                yield time_s, Frame(frame, self._video.display)

    @property
    def end_s(self) -> float | None:
        """The time of the look that the next part starts with."""
        return None if self._part.end_pts is None else self._seconds(self._part.end_pts)

    def _decode(self) -> Iterator[av.VideoFrame]:
        with open_video(self._video.path) as (container, self._stream):
            self._tick = float(self._stream.time_base or 0)
            codec = self._stream.codec_context
            broken_at_s: float | None = None
            begun = self._part.start_pts is not None
            for packets, following in self._stretches(container):
                self.stretch = stretch = Stretch(self._video, codec, self._time, packets, following, self.stretch)
                spares = stretch.spares(self._looks_per_s)[::-1]
                while stretch.ahead:
                    packet = stretch.ahead.pop()
                    if broken_at_s is not None:  # every frame up to the next keyframe would inherit the damage
                        if not packet.is_keyframe:
                            continue
                        self.damaged_s += self._time(packet) - broken_at_s
                        broken_at_s = None
                    codec.skip_frame = spares[len(stretch.ahead)]
                    try:
                        frames = None if stretch.is_damaged(packet) else codec.decode(packet)
                    except av.FFmpegError:
                        frames = None
                    if frames is not None and not any(frame.is_corrupt for frame in frames):
                        begun |= bool(frames)
                        yield from frames
                    elif begun:
                        broken_at_s = self._time(packet)
                        codec.flush_buffers()
                if stretch.skipped:
                    codec.flush_buffers()
            if broken_at_s is not None:
                start_s = self._seconds(self._part.start_pts) if self._part.start_pts is not None else 0
                self.damaged_s += max(start_s + self._part.duration_s - broken_at_s, 1 / self._video.rate)
            with suppress(av.FFmpegError):
                yield from (frame for frame in codec.decode(None) if not frame.is_corrupt)
            self.stretch = None  # it refers back to this reader, and the cycle would keep the decoder's frames alive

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

    def _seconds(self, pts: int) -> float:
        return round((pts - (self._video.first_pts or 0)) * self._tick, 6)

    def _time(self, packet: Packet) -> float:
        if self._video.first_pts is None or packet.pts is None:
            return self._counted / self._video.rate
        return self._seconds(packet.pts)
