"""Noticing that a site has withdrawn a video whose faces are in the dataset."""

from datetime import date

from facemill.common.progress import Progress
from facemill.pipelines.crawl.addresses import host_of, is_within
from facemill.pipelines.crawl.scout import Scout
from facemill.pipelines.crawl.trouble import FetchError
from facemill.storage.steward.erased import load_erased


def recheck(scout: Scout, progress: Progress) -> None:
    """Ask after every built video that was listed, and after the others in turns, with nothing downloaded."""
    settings, books, erased = scout.rules.settings, scout.books, load_erased(scout.dataset)
    share = min(settings.rechecks_per_run, len(scout.standing))
    first = date.today().toordinal() * share
    turn = [scout.standing[(first + step) % len(scout.standing)] for step in range(share)]
    due = [
        (known, url)
        for known, url in (*scout.standing_listed, *((known, known.origin) for known in turn))
        if not erased.bars_url(known.origin) and (not settings.sites or is_within(host_of(url), settings.sites))
    ]
    progress.start("Checking that videos are still published", len(due))
    for known, url in due:
        try:
            scout.client.confirm(url, bool(known.facts.get("direct")))
            books.heard(url, None, "checks")
            if known.outcome == "gone":
                books.restore(known)
        except FetchError as error:
            books.heard(url, error, "checks")
            if error.kind == "gone" and known.outcome != "gone":
                books.withdraw(known, error)
        progress.advance(1)
