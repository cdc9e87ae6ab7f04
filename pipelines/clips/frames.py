"""Every frame of some spans of a video, through the build's own decoder."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from av.container import InputContainer

from facemill.pipelines.video.container import Packet
from facemill.pipelines.video.decode import ChunkDecoder, Skip
from facemill.pipelines.video.frames import Frame
from facemill.pipelines.video.records import Chunk, Gop, Video

_EVERY_FRAME_PER_S = 100_000


def gops_of(gops: Sequence[Gop], start_s: float, end_s: float) -> list[Gop]:
    """Those that hold a span, and one more: an open GOP's first frames are stored after the next keyframe."""
    first, last = (max(bisect_right(gops, at_s, key=lambda gop: gop.start_s) - 1, 0) for at_s in (start_s, end_s))
    return list(gops[first : last + 2])


class SpanDecoder(ChunkDecoder):
    """Outside the spans, it decodes only the frames that others are predicted from."""

    def __init__(self, video: Video, gops: list[Gop], spans: Sequence[tuple[float, float]], threads: int = 1) -> None:
        super().__init__(video, Chunk(gops, continued=False))
        self._spans, self._threads = spans, threads

    def frames(self) -> Iterator[tuple[float, Frame, bool]]:
        """Each frame's time, its picture, and whether frames were lost to damage just before it."""
        end_s, damaged_s = max(end_s for _, end_s in self._spans), 0.0
        for time_s, frame in self.sampled(_EVERY_FRAME_PER_S):
            if time_s > end_s:
                return
            yield time_s, frame, self.damaged_s > damaged_s
            damaged_s = self.damaged_s

    def _packets(self, container: InputContainer) -> Iterator[Packet]:
        codec = self._stream.codec_context
        codec.thread_type, codec.thread_count = "AUTO", self._threads
        if codec.name == "h264":  # no other frame inherits the difference, which is far less than encoding adds
            codec.options = {"skip_loop_filter": "noref"}
        return super()._packets(container)

    def _skips(self, packets: list[Packet], per_s: float) -> list[Skip]:
        if self._video.first_pts is None or self._stream.codec_context.name == "libdav1d":  # see the base class
            return ["DEFAULT"] * len(packets)
        times = [self._time(packet) for packet in packets]
        low, high = min(times, default=math.inf), max(times, default=0)
        near = [(start_s, end_s) for start_s, end_s in self._spans if start_s <= high and low <= end_s]
        return ["DEFAULT" if any(start_s <= at_s <= end_s for start_s, end_s in near) else "NONREF" for at_s in times]
