"""What a crawl would download. A dry run that is stopped goes on from there when it is run again."""

from collections.abc import Sequence

from facemill.common.progress import Progress
from facemill.pipelines.crawl.checkpoint import Checkpoint
from facemill.pipelines.crawl.discovery import Discovery
from facemill.pipelines.crawl.scratch import dry_run_group
from facemill.pipelines.files import id_of
from facemill.storage.funnel import total
from facemill.storage.records import Source


def dry_run(discovery: Discovery, names: Sequence[str], urls: Sequence[str], progress: Progress) -> list[Source]:
    """The rows of the videos that would be downloaded. The rest is in the discovery's report."""
    ledger, reporter, settings = discovery.ledger, discovery.reporter, discovery.rules.settings
    choices = settings.model_dump(include={"search", "queries", "sites", "videos_per_name", "videos_per_list"})
    key = id_of(repr((names, urls, choices, discovery.rules.id, ledger.snapshot.number)))
    checkpoint = Checkpoint(dry_run_group(discovery.dataset.store), key)

    earlier = list({row.origin: row for row in map(Source.model_validate_json, checkpoint.load())}.values())
    for row in earlier:
        ledger.expect(row)
    taken = [row for row in earlier if row.outcome == "built"]
    discovery.seen.update(row.origin for row in taken)
    reporter.report.funnel = total(row.funnel for row in earlier)
    reporter.counts["URLs already looked at by a dry run that was stopped"] = len(earlier)

    def keep(row: Source) -> None:
        if not row.retry:
            checkpoint.add(row.model_dump_json())

    reporter.on_row = keep
    for candidate in discovery.candidates(names, urls, progress):
        taken.append(row := candidate.row())
        ledger.expect(row)
        keep(row)
    if reporter.stopped:
        reporter.report.notes.append("This dry run is unfinished. The same command goes on from where it stopped.")
    else:
        checkpoint.clear()
    return taken
