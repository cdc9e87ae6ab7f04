"""Noticing that a site has withdrawn a video whose faces are in the dataset."""

from datetime import date

from facemill.common.progress import Progress
from facemill.pipelines.crawl.discovery import Discovery
from facemill.pipelines.crawl.errors import FetchError
from facemill.pipelines.crawl.urls import host_of, is_within
from facemill.storage.steward.erased import load_erased


def recheck(discovery: Discovery, progress: Progress) -> None:
    """Ask after every built video that was listed, and after the others in turns, with nothing downloaded."""
    settings, reporter, erased = discovery.rules.settings, discovery.reporter, load_erased(discovery.dataset)
    share = min(settings.rechecks_per_run, len(discovery.built))
    first = date.today().toordinal() * share
    turn = [discovery.built[(first + step) % len(discovery.built)] for step in range(share)]
    due = [
        (known, url)
        for known, url in (*discovery.built_listed, *((known, known.origin) for known in turn))
        if not erased.bars_url(known.origin) and (not settings.sites or is_within(host_of(url), settings.sites))
    ]
    progress.start("Checking that videos are still published", len(due))
    for known, url in due:
        try:
            discovery.client.confirm(url, bool(known.detail_fields.get("direct")))
            reporter.record_response(url, None, "checks")
            if known.outcome == "gone":
                reporter.restore(known)
        except FetchError as error:
            reporter.record_response(url, error, "checks")
            if error.kind == "gone" and known.outcome != "gone":
                reporter.mark_gone(known, error)
        progress.advance(1)
