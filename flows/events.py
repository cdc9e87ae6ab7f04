"""Telling Prefect that something happened. An event that no server takes waits in an outbox for the next that does."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import httpx
from prefect import get_client
from prefect.events import Event
from prefect.settings import PREFECT_API_URL, PREFECT_CLIENT_MAX_RETRIES, get_current_settings, temporary_settings
from pydantic_core import from_json, to_json

from facemill.flows.server import find_server
from facemill.storage.store import LocalStore

_OUTBOX = "facemill-outbox"


def announce(event: str, resource_id: str, payload: Mapping[str, Any]) -> bool:
    """Send an event, from a command or a flow. False if no server took it, and it was kept."""
    fields = {"event": event, "resource": {"prefect.resource.id": resource_id}, "payload": dict(payload)}
    _home().write(f"{_OUTBOX}/{uuid.uuid4().hex}.json", to_json(fields))
    return deliver()


def deliver() -> bool:
    """Empty the outbox, if a server answers. Each event is dated now, since triggers ignore old ones."""
    home = _home()
    if not (url := find_server()):
        return False
    try:
        with temporary_settings({PREFECT_API_URL: url, PREFECT_CLIENT_MAX_RETRIES: 0}):
            for path in home.sizes(_OUTBOX):
                if path.endswith(".json"):
                    with suppress(FileNotFoundError), get_client(sync_client=True) as client:
                        event = Event(**from_json(home.read(path)))
                        client.request("POST", "/events", json=[event.model_dump(mode="json")])
                    home.delete([path])
    except httpx.HTTPError:
        return False
    return True


def _home() -> LocalStore:
    return LocalStore(get_current_settings().home)
