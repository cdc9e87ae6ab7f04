"""The jobs about who is who: linking people across sources, and auditing their labels."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from facemill.api.adding import import_photos
from facemill.api.options import (
    ByOption,
    ConfigOption,
    DatasetArgument,
    DeviceOption,
    EmbedderOption,
    Location,
    Option,
    SettingsOption,
    Several,
    SnapshotOption,
    WhyOption,
    WorkersOption,
    acting_as,
    listed,
    settings_of,
)
from facemill.api.running import watching
from facemill.common.progress import Progress

if TYPE_CHECKING:
    from facemill.pipelines.people.audit import AuditReport
    from facemill.pipelines.people.link import LinkReport

PRELOAD = ["facemill.pipelines.people.embedding"]


def link(
    dataset: DatasetArgument,
    *,
    same: Annotated[Several, Option("Labels that are one person. May be repeated.", "ID,ID")] = None,
    different: Annotated[
        Several, Option("Labels that are not, so as to dismiss a suggestion. May be repeated.", "ID,ID")
    ] = None,
    by: ByOption = None,
    why: WhyOption = "",
    embedder: EmbedderOption = None,
    device: DeviceOption = None,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    settings: SettingsOption = None,
    progress: Progress | bool = False,
) -> "LinkReport":
    """Give each person one label and one split across sources, and list the matches that are only likely.

    A build does this for its own videos. With --same or --different, only those decisions are recorded and applied.
    """
    chosen = settings_of(link, locals())

    from facemill.pipelines.people import link as linking
    from facemill.pipelines.workers import Processes
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.apply import decide_now

    opened = Dataset(dataset)
    if same or different:
        groups = {"merge": listed(same), "distinct": listed(different)}
        decisions = [(action, text.replace(",", " ").split()) for action, texts in groups.items() for text in texts]
        number = decide_now(opened, decisions, acting_as(by), why).snapshot
        return linking.described(opened.snapshot(number), linking.LinkReport(changed=True))
    with Processes(workers, PRELOAD) as processes, watching(progress) as progress:
        return linking.link(opened, chosen, processes, progress)


def audit(
    dataset: Annotated[
        Location, Option("A dataset, or a folder with a subfolder of photos for each person.", "DIR", positional=True)
    ],
    *,
    snapshot: SnapshotOption = None,
    embedder: EmbedderOption = None,
    device: DeviceOption = None,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    settings: SettingsOption = None,
    progress: Progress | bool = False,
) -> "AuditReport":
    """Find people under two labels or in two splits, wrong labels and near-duplicates. Nothing is changed."""
    chosen = settings_of(audit, locals())

    from facemill.pipelines.people.audit import audit as find_faults
    from facemill.pipelines.workers import Processes
    from facemill.storage.dataset import Dataset

    with TemporaryDirectory(prefix="facemill-audit-") as scratch:
        opened = Dataset(dataset)
        if not opened.numbers() and Path(opened.location).is_dir():
            unsplit = chosen.model_copy(update={"dataset": chosen.dataset.model_validate({"validation_share": 0})})
            import_photos(opened.location, scratch, workers=workers, config=False, settings=unsplit, progress=progress)
            opened = Dataset(scratch)
        audited = opened.snapshot(snapshot)
        with Processes(workers, PRELOAD) as processes, watching(progress) as progress:
            return find_faults(audited, chosen.models, processes, progress)
