"""The page's web server: on this machine only, and only for whoever has the address with its token."""

import hmac
import json
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

from pydantic import ValidationError

from facemill.common.errors import FacemillError, UsageError
from facemill.review.desk import Ask, Desk, Reply
from facemill.review.door import Door

MAX_BODY_BYTES = 16_000_000
_HOSTS = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}


class ReviewServer(ThreadingHTTPServer):
    def __init__(self, desk: Desk, door: Door) -> None:
        super().__init__(door.socket.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.desk, self.door = door.socket, desk, door


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 120

    def handle(self) -> None:
        with suppress(ConnectionError):  # the browser drops the rows that have scrolled away
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Addresses hold the token, and searches hold names."""

    def do_GET(self) -> None:
        address, _, query = self.path.partition("?")
        token, slash, path = address[1:].partition("/")
        if self._is_foreign():
            self._refuse(HTTPStatus.FORBIDDEN, "This page answers only itself, on this machine.")
        elif token in self.server.door.tickets or (self._is_token(token) and not slash):
            self.server.door.tickets.discard(token)
            self._send(HTTPStatus.SEE_OTHER, Reply(b""), Location=f"/{self.server.door.token}/")
        elif not self._is_token(token):
            self._refuse(HTTPStatus.FORBIDDEN, "Open the whole address that `facemill review` printed, with its token.")
        else:
            self._answer(path, query)

    do_POST = do_GET  # noqa: N815

    def _is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(), self.server.door.token.encode())

    def _is_foreign(self) -> bool:
        """Any port will do in `Host`, so that the page works through an SSH tunnel."""
        host = self.headers.get("Host", "")
        name, _, port = host.partition(":")
        return (
            name not in _HOSTS
            or not (port or "80").isdecimal()
            or self.headers.get("Origin", f"http://{host}") != f"http://{host}"
            or self.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        )

    def _answer(self, path: str, query: str) -> None:
        desk, length = self.server.desk, self.headers.get("Content-Length", "")
        try:
            if self.command == "GET":
                reply = desk.get(path, Ask.model_validate(dict(parse_qsl(query))))
            elif self.headers.get_content_type() == "application/json" and length.isdecimal():
                if int(length) > MAX_BODY_BYTES:
                    raise UsageError("That is too much for one decision. Mark fewer faces.")
                reply = desk.post(path, Ask.model_validate_json(self.rfile.read(int(length))))
            else:
                raise UsageError("The request must be JSON.")
        except ValidationError as error:
            fault = error.errors()[0]
            self._refuse(HTTPStatus.BAD_REQUEST, f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}")
        except FileNotFoundError:
            self._refuse(HTTPStatus.NOT_FOUND, "That is not in the dataset now. Reload the page.")
        except (FacemillError, OSError) as error:
            self._refuse(HTTPStatus.BAD_REQUEST if isinstance(error, UsageError) else HTTPStatus.CONFLICT, str(error))
        else:
            self._send(HTTPStatus.OK, reply)

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        # The request's body may be unread, so the connection cannot carry another.
        self._send(status, Reply(json.dumps({"error": message}).encode()), Connection="close")

    def _send(self, status: HTTPStatus, reply: Reply, **headers: str) -> None:
        self.send_response(status)
        described = {"Content-Type": reply.content_type, "Content-Length": str(len(reply.body))}
        for name, value in (_HEADERS | described | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)
