"""A video site on loopback, which misbehaves on request, and a way to crawl it."""

import io
import json
import sys
import threading
import time
import zlib
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import av
import numpy as np
from yt_dlp.plugins import load_all_plugins

PLUGINS = str(Path(__file__).parent / "plugins")
CC_BY = "Creative Commons Attribution license (reuse allowed)"
NO_PAUSES = {"request_pause_s": 0, "youtube_pause_s": 0, "download_pause_s": 0, "backoff_s": 0}
PAGE = 4


def clip(seed, kilobytes=27):
    """One H.264 frame with no face, which builds quickly, padded to a size."""
    patches = np.random.default_rng(zlib.crc32(seed.encode())).integers(0, 255, (4, 12, 3), np.uint8)
    with av.open(file := io.BytesIO(), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=5, width=192, height=64, options={"preset": "ultrafast"})
        container.mux(stream.encode(av.VideoFrame.from_ndarray(patches.repeat(16, 0).repeat(16, 1))))
        container.mux(stream.encode())
    padding = 1000 * kilobytes - len(file.getvalue())
    return file.getvalue() + padding.to_bytes(4) + b"free" + bytes(padding - 8)


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.records, self.lists = {}, {}, defaultdict(list)
        self.faults = defaultdict(list)
        """By path, what the next requests get: a status, a status and a Retry-After, or "cut"."""
        self.log = []
        self.watch = lambda path: None
        self.settings = NO_PAUSES | {"search": self.url + "/list?q={query}"}

    def file(self, name, data=None):
        self.files[f"/media/{name}.mp4"] = clip(name) if data is None else data
        return f"{self.url}/media/{name}.mp4"

    def video(self, name, *lists, data=None, **fields):
        """Publish a video, and put it at the end of the named searches or channels."""
        formats = [{"format_id": "137", "url": self.file(name, data), "vcodec": "avc1", "acodec": "none"}]
        record = {"title": f"Talk {name}", "license": CC_BY, "uploader": "Open TV", "upload_date": "20240131"}
        self.records[name] = record | {"duration": 60, "formats": formats} | fields
        for list_ in lists:
            self.lists[list_].append({"_type": "url", "url": f"{self.url}/watch/{name}"})
        return f"{self.url}/watch/{name}"

    def asked(self, folder, method="GET"):
        """The stems of the paths requested under a folder, in order."""
        return [Path(path).stem for how, path, *_ in self.log if how == method and path.startswith(f"/{folder}")]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, address = self.server, urlsplit(self.path)
        path, query = address.path, {key: values[0] for key, values in parse_qs(address.query).items()}
        site.log.append((self.command, path, query, self.headers, time.monotonic()))
        site.watch(path)
        fault = site.faults[path].pop(0) if site.faults[path] else None
        if isinstance(fault, int):
            self.answer(fault)
        elif isinstance(fault, tuple):
            self.answer(fault[0], b"<html>Slow down</html>", {"Retry-After": fault[1]})
        elif path == "/list":
            self.answer(200, json.dumps(site.lists[query["q"]][int(query["page"]) * PAGE :][:PAGE]).encode())
        elif path.startswith("/record/") and Path(path).name in site.records:
            self.answer(200, json.dumps(site.records[Path(path).name]).encode())
        elif callable(data := site.files.get(path)):
            self.answer(200, json.dumps(data(query)).encode())
        elif data is not None:
            start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
            headers = {"Content-Type": "text/html" if path.endswith(".html") else "video/mp4"}
            headers |= {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
            self.answer(206 if start else 200, data[start:], headers, cut=fault == "cut")
        else:
            self.answer(404)

    do_HEAD = do_GET  # noqa: N815

    def answer(self, status, body=b"", headers=(), cut=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):
                self.wfile.write(body[: len(body) // 2] if cut else body)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    if PLUGINS not in sys.path:
        sys.path.append(PLUGINS)
        load_all_plugins()
    with Site() as site:
        threading.Thread(target=site.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()
