"""The page's address. It is ready before the server is loaded, so that the browser starts up meanwhile."""

import secrets
import socket

from facemill.common.errors import UsageError


class Listener:
    """The token is the first step of every path. A cookie would be sent to every other port of this machine too."""

    def __init__(self, port: int = 0) -> None:
        try:
            self.socket = socket.create_server(("127.0.0.1", port), backlog=64)
        except OSError as error:
            raise UsageError(
                f"Port {port} cannot be used: {error.strerror}. Leave --port out for a free one."
            ) from error
        self.token = secrets.token_urlsafe(24)
        self.tickets: set[str] = set()
        self._origin = "http://{}:{}".format(*self.socket.getsockname())
        self.url = f"{self._origin}/{self.token}/"

    def launch_url(self) -> str:
        """An address that works once, to start a browser with: other users can read a program's arguments."""
        self.tickets.add(ticket := secrets.token_urlsafe(24))
        return f"{self._origin}/{ticket}"
