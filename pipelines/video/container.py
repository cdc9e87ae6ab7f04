"""Opening a video file, and nothing but that file."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias, cast

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from facemill.pipelines.video.errors import BadVideoError

Packet: TypeAlias = "av.Packet[VideoStream]"

# PyAV 18 refuses a file whose tags are not UTF-8 unless told otherwise; 19 never does, and has no such option.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


def open_media(path: Path) -> InputContainer:
    try:
        options = {"protocol_whitelist": "file"}
        return cast(InputContainer, av.open(f"file:{path}", container_options=options, **_LENIENT_TAGS))
    except av.FFmpegError as error:
        raise BadVideoError(f"it cannot be opened as a video: {error.strerror}") from error


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """The file and its main picture stream, set to decode on one thread."""
    with open_media(path) as container:
        if container.format.name in ("concat", "hls", "dash"):
            raise BadVideoError("it is a playlist, not a video")
        stream = container.streams.best("video")
        if not isinstance(stream, VideoStream) or stream.disposition & Disposition.attached_pic:
            raise BadVideoError("it has no video stream")
        if stream.codec_context is None:
            raise BadVideoError("there is no decoder for its video codec")
        stream.codec_context.thread_count = 1
        try:
            yield container, stream
        except av.FFmpegError as error:
            raise BadVideoError(f"it cannot be decoded: {error.strerror}") from error


def packets_of(container: InputContainer, *streams: VideoStream) -> Iterator[Packet]:
    """Packets up to the end of the file, or to where it can no longer be read."""
    with suppress(av.FFmpegError, IndexError):  # PyAV raises IndexError when damage looks like a new stream
        yield from (cast(Packet, packet) for packet in container.demux(*streams) if packet.size)
