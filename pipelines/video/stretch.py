"""A few seconds of packets, and what they tell without being decoded: which frames to spare, and whether to skip."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Literal, cast

import av

from facemill.pipelines.video.container import Packet
from facemill.pipelines.video.frames import Frame
from facemill.pipelines.video.results import Video

Spare = Literal["DEFAULT", "NONREF", "BIDIR"]

_WORTH_SKIPPING_S = 1
_NOTICED_AFTER_S = 0.8  # the tracker runs behind the decoder
_SPIKE = 1.7  # a predicted frame this many times as large as any in the 2 s before has something new in it
_REMEMBERED_SIZES = 240
_ZEROED = bytes(64)


def slot_of(time_s: float, looks_per_s: float) -> int:
    return math.floor(time_s * looks_per_s + 1e-6)


class Stretch:
    """The packets from one keyframe to another, `following`, which starts the next stretch."""

    def __init__(
        self,
        video: Video,
        codec: av.VideoCodecContext,
        time_of: Callable[[Packet], float],
        packets: list[Packet],
        following: "Packet | None",
        before: "Stretch | None",
    ) -> None:
        self._video, self._codec, self._time, self._packets, self._following = video, codec, time_of, packets, following
        earlier: list[int] = before._sizes[-_REMEMBERED_SIZES:] if before else []
        self._sizes: list[int] = earlier + [0 if packet.is_keyframe else packet.size for packet in packets]
        # H.264 and HEVC in MP4 or Matroska escape every run of zeros, so a long one is damage.
        self._never_zeros = codec.name in ("h264", "hevc") and (codec.extradata or b"")[:1] == b"\1"
        self.ahead = packets[::-1]
        """The packets still to be decoded, the next one last."""
        self.skipped = False

    def skip(self) -> None:
        self.ahead.clear()
        self.skipped = True

    def is_damaged(self, packet: Packet) -> bool:
        return packet.is_corrupt or (self._never_zeros and _ZEROED in bytes(packet))

    def spares(self, looks_per_s: float) -> list[Spare]:
        """For each packet, the kinds of frame that the decoder may pass over while leaving one for every look."""
        packets = self._packets
        if self._video.first_pts is None:
            return ["DEFAULT"] * len(packets)
        if self._codec.name == "libdav1d":  # it reads the setting once, and reorders out of sight
            return ["NONREF" if self._video.rate >= 4 * looks_per_s else "DEFAULT"] * len(packets)
        slots = [slot_of(self._time(packet), looks_per_s) for packet in packets]
        latest, anchors = -math.inf, {}
        for index, packet in enumerate(packets):
            if (packet.pts or 0) > latest:  # shown after all that came before it: an I- or a P-frame
                latest, anchors[index] = packet.pts or 0, slots[index]
        chosen = {slot: index for index, slot in reversed(list(enumerate(slots)))}
        chosen |= {slot: index for index, slot in reversed(anchors.items())}
        spare: Spare = "BIDIR" if self._video.can_skip_b_frames and anchors.keys() >= set(chosen.values()) else "NONREF"
        return ["DEFAULT" if chosen[slot] == index else spare for index, slot in enumerate(slots)]

    @property
    def ends_early(self) -> bool:
        """Whether the following keyframe comes before its time, as when an encoder has noticed a cut."""
        keyframe_s = max((self._time(packet) for packet in self._packets if packet.is_keyframe), default=0)
        due_s = 0.98 * self._video.keyframes_apart_s
        return self._following is not None and self._time(self._following) - keyframe_s < due_s

    def just_passed_keyframe(self, time_s: float) -> bool:
        """A keyframe's size does not tell whether it brought anything new."""
        return any(p.is_keyframe and 0 <= time_s - self._time(p) < _NOTICED_AFTER_S for p in self._packets)

    def peek(self) -> list[tuple[float, Frame]]:
        """Keyframes up to the stretch's end, if it is worth skipping and its packets show nothing sudden."""
        if not self.ahead or self._following is None or self._video.first_pts is None:
            return []
        now_s = self._time(self.ahead[-1])
        if self._time(self._following) - now_s < _WORTH_SKIPPING_S or now_s <= self._last_spike_s + _NOTICED_AFTER_S:
            return []
        return [(time_s, frame) for time_s, frame in self._keyframes if time_s >= now_s]

    @cached_property
    def _last_spike_s(self) -> float:
        sizes, lately = self._sizes, math.ceil(2 * self._video.rate)
        for at, packet in zip(range(len(sizes) - 1, 0, -1), reversed(self._packets), strict=False):
            if sizes[at] > _SPIKE * max(sizes[max(0, at - lately) : at]) > 0:
                return self._time(packet)
        return -math.inf

    @cached_property
    def _keyframes(self) -> list[tuple[float, Frame]]:
        """One for each second ahead that has any, then the following one. None if one cannot be decoded alone."""
        if self._following is None or any(map(self.is_damaged, self.ahead)):
            return []
        inner = {int(self._time(packet)): packet for packet in reversed(self.ahead) if packet.is_keyframe}
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(self._codec.name, "r"))
        decoder.extradata, decoder.thread_count = self._codec.extradata, 1
        frames = []
        with suppress(av.FFmpegError):
            for packet in (*inner.values(), self._following):
                decoded = [*decoder.decode(packet), *decoder.decode(None)][:1]
                frames += [(self._time(packet), Frame(frame, self._video.display)) for frame in decoded]
                decoder.flush_buffers()
        return frames if len(frames) == len(inner) + 1 else []
