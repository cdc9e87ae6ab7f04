"""Noticing that a site has withdrawn a video whose faces are in the dataset."""

from datetime import date

from facemill.common.progress import Progress
from facemill.pipelines.crawl.candidates import storable
from facemill.pipelines.crawl.discovery import Discovery
from facemill.pipelines.crawl.errors import FetchError, states_removal
from facemill.pipelines.crawl.ledger import UrlRow
from facemill.pipelines.crawl.sites import UPLOADER_IS_NOT_AUTHOR, author_of
from facemill.pipelines.crawl.urls import YOUTUBE, host_of, is_within, site_of
from facemill.storage.steward.erased import load_erased


def recheck(discovery: Discovery, progress: Progress) -> None:
    """Ask after every built video that was listed, and after the others in turns, with nothing downloaded."""
    settings, reporter, erased = discovery.rules.settings, discovery.reporter, load_erased(discovery.dataset)
    share = min(settings.rechecks_per_run, len(discovery.built))
    first = date.today().toordinal() * share
    turn = [discovery.built[(first + step) % len(discovery.built)] for step in range(share)]
    due = {known.origin: (known, url) for known, url in discovery.built_listed}
    due |= {known.origin: (known, known.origin) for known in (*turn, *_reopen_doubtful(discovery))}
    allowed = [
        (known, url)
        for known, url in due.values()
        if not erased.denies_url(known.origin) and (not settings.sites or is_within(host_of(url), settings.sites))
    ]
    progress.start("Checking that videos are still published", len(allowed))
    for known, url in allowed:
        try:
            record = discovery.client.confirm(url, bool(known.detail_fields.get("direct")))
            reporter.record_response(url, None, "checks")
            if known.outcome == "gone":
                reporter.restore(known)
            if _credits_uploader(known):
                discovery.ledger.amend(known, author=storable(author_of(record)))
        except FetchError as error:
            reporter.record_response(url, error, "checks")
            if error.kind == "gone" and known.outcome != "gone":
                reporter.mark_gone(known, error)
        progress.advance(1)


def _reopen_doubtful(discovery: Discovery) -> list[UrlRow]:
    """The built videos of which facemill 0.1 may have recorded something wrong. A vague `gone` is taken back."""
    doubtful = []
    for known in discovery.ledger.rows():
        if known.is_built and known.outcome == "gone":
            if known.is_legacy and site_of(known.origin) == YOUTUBE and not states_removal(known.reason):
                discovery.reporter.restore(known)
                doubtful.append(known._replace(outcome="built"))
        elif known.is_built and _credits_uploader(known):
            doubtful.append(known)
    return doubtful


def _credits_uploader(known: UrlRow) -> bool:
    is_page = known.is_legacy and not known.detail_fields.get("direct")
    return is_page and is_within(host_of(known.origin), UPLOADER_IS_NOT_AUTHOR)
