"""Answers to yt-dlp's real extractors, given in place of every request. No socket is opened."""

import gzip
import io
import json
from urllib.parse import parse_qs, urlsplit

from yt_dlp.networking import Request, Response
from yt_dlp.networking.exceptions import HTTPError

from tests.crawl.site import clip
from tests.support import SHARED


def watch(number):
    return f"https://www.youtube.com/watch?v=video{number:06d}"


class Replay:
    """`answer(address, request)` gives a status, bytes or JSON."""

    def __init__(self, answer):
        self.answer, self.requests = answer, []

    def urlopen(self, request):
        request = Request(request) if isinstance(request, str) else request
        self.requests.append(request)
        body = self.answer(urlsplit(request.url), request)
        if isinstance(body, int):
            raise HTTPError(Response(io.BytesIO(), request.url, {}, body))
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return Response(io.BytesIO(data), request.url, {"Content-Length": str(len(data))})


class YouTube:
    """The recorded answers, for whichever video is asked about. `edits` change or replace them, by endpoint."""

    def __init__(self):
        self.recorded = {
            name: gzip.decompress((SHARED / f"youtube/{name}.json.gz").read_bytes()).decode()
            for name in ("search", "player", "next")
        }
        self.edits, self.asked = {}, []

    def count(self, endpoint):
        return self.asked.count(endpoint)

    def __call__(self, address, request):
        self.asked.append(endpoint := address.path.rpartition("/")[2])
        if endpoint == "videoplayback":
            answer = clip(parse_qs(address.query)["id"][0])
        elif endpoint in self.recorded:
            answer = json.loads(self.recorded[endpoint])
        else:
            answer = b"<html></html>"
        if endpoint == "player":
            answer["videoDetails"]["videoId"] = video_id = json.loads(request.data)["videoId"]
            for format_ in answer["streamingData"]["adaptiveFormats"]:
                format_["url"] = format_["url"].replace("&id=", f"&id={video_id}")
        return self.edits.get(endpoint, lambda same: same)(answer)


def unplayable(reason, subreason=""):
    screen = {"reason": {"simpleText": reason}, "subreason": {"simpleText": subreason}}
    status = {"status": "UNPLAYABLE", "reason": reason, "errorScreen": {"playerErrorMessageRenderer": screen}}
    return lambda answer: {"playabilityStatus": status, "videoDetails": answer["videoDetails"]}


def without_format_urls(answer):
    for format_ in answer["streamingData"]["adaptiveFormats"]:
        del format_["url"]
    return answer
