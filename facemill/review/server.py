"""The page's web server: on this machine only, and only for whoever has the address with its token."""

import hmac
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

from pydantic import ValidationError

from facemill.common.errors import FacemillError, UsageError
from facemill.review.handlers import Handlers
from facemill.review.listener import Listener
from facemill.review.reading import HTML, Response
from facemill.review.routes import ROUTES
from facemill.review.summary import templates

MAX_BODY_BYTES = 16_000_000
_HOSTS = ("127.0.0.1", "localhost")
_NO_TOKEN = (
    "This address is incomplete or out of date: `facemill review` makes a new one each time it starts. "
    "Open the one that it printed last. Saved decisions and progress are there."
)
_ERROR_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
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
    def __init__(self, handlers: Handlers, listener: Listener) -> None:
        super().__init__(listener.socket.getsockname(), _Connection, bind_and_activate=False)
        self.socket.close()
        self.socket, self.handlers, self.listener = listener.socket, handlers, listener

    def server_close(self) -> None:
        self.handlers.audit.stop()
        super().server_close()


class _Connection(BaseHTTPRequestHandler):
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
        elif token in self.server.listener.tickets or (self._is_token(token) and not slash):
            self.server.listener.tickets.discard(token)
            self._send(HTTPStatus.SEE_OTHER, Response(b""), Location=f"/{self.server.listener.token}/")
        elif not self._is_token(token):
            self._refuse(HTTPStatus.FORBIDDEN, _NO_TOKEN)
        else:
            self._answer(path, query)

    do_POST = do_GET  # noqa: N815

    def _is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(), self.server.listener.token.encode())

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
        try:
            if not (route := ROUTES.get((self.command, path))):
                raise FileNotFoundError(path)
            if self.command == "GET":
                request = route.request.model_validate(dict(parse_qsl(query)))
            else:
                request = route.request.model_validate_json(self._read_body())
            response = route.handler(self.server.handlers, request)
        except ValidationError as error:
            fault = error.errors()[0]
            self._refuse(HTTPStatus.BAD_REQUEST, f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}")
        except FileNotFoundError:
            self._refuse(HTTPStatus.NOT_FOUND, "That is not in the dataset now. Reload the page, and see its checks.")
        except (FacemillError, OSError) as error:
            self._refuse(HTTPStatus.BAD_REQUEST if isinstance(error, UsageError) else HTTPStatus.CONFLICT, str(error))
        else:
            self._send(HTTPStatus.OK, response)

    def _read_body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        if self.headers.get_content_type() != "application/json" or not length.isdecimal():
            raise UsageError("The request must be JSON.")
        if int(length) > MAX_BODY_BYTES:
            raise UsageError("That is too much for one decision. Mark fewer faces.")
        return self.rfile.read(int(length))

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        # The request's body may be unread, so the connection cannot carry another.
        headers, response = {"Connection": "close"}, Response.json({"error": message})
        if "text/html" in self.headers.get("Accept", ""):
            headers["Content-Security-Policy"] = _ERROR_POLICY
            response = Response(templates.get_template("error.html").render(message=message).encode(), HTML)
        self._send(status, response, **headers)

    def _send(self, status: HTTPStatus, response: Response, **headers: str) -> None:
        self.send_response(status)
        described = {"Content-Type": response.content_type, "Content-Length": str(len(response.body))}
        for name, value in (_HEADERS | described | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)
