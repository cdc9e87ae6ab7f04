"""A video's sound between two times, to the sample."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer

from facemill.pipelines.faces.face import Floats

RATE = 48_000

_LEAD_S = 0.5  # a decoder needs earlier packets before its output is right
_DRIFT_S = 0.01  # timestamps are often rounded to milliseconds


class Sound:
    """Mono at `RATE`. `zero_s` is the time, on the file's own clock, of the video's first frame."""

    def __init__(self, container: InputContainer, stream: AudioStream, zero_s: float) -> None:
        self._container, self._stream, self._zero_s = container, stream, zero_s

    def between(self, start_s: float, samples: int) -> Iterator[Floats]:
        """Exactly so many samples, in pieces. Where the file has none, they are silence."""
        done = 0
        for at, piece in self._placed(start_s + self._zero_s):
            while done < min(at, samples):
                yield np.zeros(gap := min(min(at, samples) - done, RATE), np.float32)
                done += gap
            if len(piece := piece[done - at : samples - at] if at < samples else piece[:0]):
                yield piece
                done += len(piece)
            if done == samples:
                return
        for at in range(done, samples, RATE):
            yield np.zeros(min(RATE, samples - at), np.float32)

    def _placed(self, start_s: float) -> Iterator[tuple[int, Floats]]:
        """Pieces with the sample at which each belongs. They follow each other, unless timestamps show a gap."""
        resampler, form, due_s, at = None, None, 0.0, 0
        for frame in self._decoded(start_s):
            time_s = due_s if frame.time is None else frame.time
            now = frame.sample_rate, frame.format.name, frame.layout.name
            if resampler is None or now != form or abs(time_s - due_s) > _DRIFT_S:
                resampler = av.AudioResampler("fltp", "mono", RATE)
                form, due_s, at = now, time_s, round((time_s - start_s) * RATE)
            due_s += frame.samples / frame.sample_rate
            frame.pts = None
            for out in resampler.resample(frame):
                yield at, out.to_ndarray()[0]
                at += out.samples

    def _decoded(self, start_s: float) -> Iterator[av.AudioFrame]:
        stream, tick = self._stream, float(self._stream.time_base or 1)
        with suppress(av.FFmpegError, IndexError):  # the file ends in damage
            for lead_s in (_LEAD_S, 10, 100, 100_000):  # a file with no index seeks only roughly
                self._container.seek(max(round((start_s - lead_s) / tick), stream.start_time or 0), stream=stream)
                first = next(packets := self._container.demux(stream))
                if first.pts is not None and first.pts * tick <= start_s - lead_s / 5:
                    break
            for packet in chain([first], packets):
                if packet.pts is None or (packet.pts + (packet.duration or 0)) * tick >= start_s - _LEAD_S:
                    with suppress(av.FFmpegError):  # a damaged packet leaves a gap
                        yield from packet.decode()
