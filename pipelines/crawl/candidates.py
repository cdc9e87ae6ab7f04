"""A URL that may give a video, how it was come by, and its row in the ledger."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from yt_dlp.version import __version__ as yt_dlp_version

from facemill.pipelines.crawl.rules import CrawlRules
from facemill.pipelines.crawl.sites import Info, author_of
from facemill.pipelines.crawl.urls import without_password
from facemill.pipelines.files import id_of
from facemill.pipelines.registry import sha256_of
from facemill.storage.records import Source
from facemill.storage.steward.erased import name_hash


@dataclass(frozen=True)
class Candidate:
    url: str
    rules: CrawlRules
    name: str = ""
    """The name whose search found it."""
    listing: str = ""
    """The channel or playlist that holds it."""
    record: Info | None = None
    """All that the site says of it, once that has been asked for."""

    @property
    def origin(self) -> str:
        return without_password(self.url)

    @property
    def group(self) -> str:
        return name_hash("searched", self.name) if self.name else ""

    def row(self, attempts: int = 0, repeats: bool = False, **fields: Any) -> Source:
        record = self.record or {}
        details = {
            "list": self.listing,
            "direct": record.get("direct"),
            "format": record.get("format_id"),
            "author_url": record.get("channel_url") or record.get("uploader_url"),
            "crawled": datetime.now(UTC).date().isoformat(),
            "rules": self.rules.id,
            "yt_dlp": yt_dlp_version,
            "no_licence": bool(record) and not record.get("license"),
            "attempts": attempts,
            "repeats": repeats,
        }
        described = {
            "source_id": id_of(self.origin),
            "kind": "video",
            "origin": self.origin,
            "title": storable(record.get("title")),
            "searched_name": self.name,
            "author": storable(author_of(record)),
            "licence": storable(self.rules.own_licence if self.rules.is_own(record) else record.get("license")),
            "published": _published(record),
            "duration_s": record.get("duration") or 0,
            "details": json.dumps({key: value for key, value in details.items() if value}),
        }
        return Source.model_validate(described | fields)

    def row_of(self, file: Path) -> Source:
        """Once downloaded, a video is known by its content, as a local file is."""
        sha256, size_bytes = sha256_of(file), file.stat().st_size
        return self.row(source_id=sha256[:16], content_sha256=sha256, size_bytes=size_bytes, group=self.group)


def storable(value: object) -> str:
    """Sites cut titles in the middle of an emoji, and half of one cannot be stored."""
    return str(value or "").encode(errors="replace").decode()


def _published(record: Info) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(str(record.get("upload_date") or record.get("release_date")))
    return None
