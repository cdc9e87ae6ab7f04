"""The steward's records: small JSON files beside the data, each saying who did what, when and why."""

import getpass
from datetime import UTC, datetime
from typing import TypeVar

from pydantic import Field, ValidationError

from facemill.common.errors import DamagedError, UsageError
from facemill.storage.records import Record
from facemill.storage.store import Store

R = TypeVar("R", bound=Record)


class Signed(Record):
    who: str
    when: datetime = Field(default_factory=lambda: datetime.now(UTC))
    why: str = ""


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under a user id that has no name
        return "unknown"


def signature(who: str) -> str:
    if not who.strip():
        raise UsageError("The record needs the name of who is acting, and it is empty.")
    return who.strip()


def encode(record: Record) -> bytes:
    return record.model_dump_json(indent=1).encode()


def load(store: Store, path: str, kind: type[R]) -> R:
    try:
        return kind.model_validate_json(store.read(path))
    except ValidationError as error:
        raise DamagedError(f"{store.url(path)} is damaged: {error.errors()[0]['msg']}. Restore it.") from error
