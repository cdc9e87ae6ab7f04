"""The steward's records: small JSON files beside the data, each saying who did what, when and why."""

import getpass
import json
import re
from collections.abc import Collection
from datetime import UTC, datetime
from typing import TypeVar

from pydantic import Field, ValidationError

from facemill.common.errors import DamagedError, UsageError
from facemill.storage.layout import own_files
from facemill.storage.records import Record
from facemill.storage.store import Store

R = TypeVar("R", bound=Record)

FOLDERS = ("decisions", "approvals", "erasures")
STRUCK = "[erased]"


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


def strike(text: str, names: Collection[str]) -> str:
    """`text` without any of `names`, in whatever case and with spaces or underscores."""
    spellings = [r"[\s_]+".join(map(re.escape, words)) for name in names if (words := name.replace("_", " ").split())]
    if not text or not spellings:
        return text
    either = "|".join(sorted(spellings, key=len, reverse=True))
    # Only Latin letters and digits continue a word here, as many other scripts put no space after a name.
    return re.sub(rf"(?<![a-z0-9\[])(?:{either})(?![a-z0-9])", STRUCK, text, flags=re.IGNORECASE)


def strike_from_records(store: Store, names: Collection[str], source_ids: Collection[str]) -> None:
    """Take `names` out of every reason given, and drop the whole reason of each decision about these sources."""
    paths = own_files(store, *FOLDERS)
    store.delete(path for path in paths if path.endswith(".tmp"))
    for path in (path for path in paths if path.endswith(".json")):
        record = json.loads(store.read(path))
        if why := record["why"]:
            about = any(id_ in source_ids for id_ in record.get("recipes", ()))
            record["why"] = STRUCK if about else strike(why, names)
            if record["why"] != why:
                store.write(path, json.dumps(record, indent=1, ensure_ascii=False).encode())
