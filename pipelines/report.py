"""What a run did, for the terminal and for Prefect alike."""

from collections.abc import Sequence

from pydantic import BaseModel

from facemill.common.plurals import agreeing, counted
from facemill.storage.funnel import Drop, Funnel, total
from facemill.storage.status import Problem


class Report(BaseModel):
    dataset: str
    snapshot: int = 0
    changed: bool = False
    outcomes: dict[str, int] = {}
    """The sources worked on, by outcome."""
    unchanged: int = 0
    """Sources that the dataset already had."""
    samples: int = 0
    """Samples added."""
    removed: int = 0
    """Samples that those took the place of."""
    total_samples: int = 0
    funnel: Funnel = Funnel()
    problems: list[Problem] = []
    """Inputs that failed, were refused or were built in part, in this run or an earlier one."""
    notes: list[str] = []
    contact_sheet: str = ""
    """Where a build keeps its picture of the people who were added last."""

    @property
    def failures(self) -> list[Problem]:
        """What failed in this run for the first time."""
        return [problem for problem in self.problems if problem.is_failure and not problem.standing]

    def stages(self) -> list[tuple[str, int]]:
        """The funnel from top to bottom."""
        sources = [(f"sources {outcome}", count) for outcome, count in sorted(self.outcomes.items())]
        unchanged = [("sources already in the dataset", self.unchanged)] if self.unchanged else []
        stages = [*sources, *unchanged, *self.funnel.counts.items(), ("samples", self.samples)]
        return [(agreeing(count, stage), count) for stage, count in stages]

    def headline(self) -> str:
        holds = f"Snapshot {self.snapshot} of {self.dataset} holds {counted(self.total_samples, 'samples')}."
        if self.removed:
            return f"Added {counted(self.samples, 'samples')} and removed {self.removed:,}. {holds}"
        if self.samples:
            return f"Added {counted(self.samples, 'samples')}. {holds}"
        if not self.outcomes and not self.funnel.drops:
            known = (
                f"{counted(self.unchanged, 'sources')} {'is' if self.unchanged == 1 else 'are'} already in the dataset"
            )
            done = known if self.unchanged else "there is nothing new"
            start = "No samples were added" if self.changed else "Nothing to do"
            return f"{start}: {done}. {holds if self.snapshot else ''}".strip()
        if drop := max((drop for drop in self.funnel.drops if drop.unit != "seconds"), key=_telling, default=None):
            cause = f"{counted(drop.count, drop.unit)} {'was' if drop.count == 1 else 'were'} dropped as {drop.reason}"
            return f"No samples were added: {cause}{f' (see {drop.setting})' if drop.setting else ''}."
        return (
            f"No samples were added: {'no face was found' if 'empty' in self.outcomes else 'no source could be used'}."
        )


def _telling(drop: Drop) -> tuple[int, ...]:
    """A small face also makes short tracklets and empty shots, so its size is the cause."""
    return drop.unit != "shots", drop.reason == "too small", drop.unit == "tracklets", drop.count


def combined(reports: Sequence[Report]) -> Report:
    """One report of several steps, the last of which knows the dataset as it now is."""
    outcomes = {outcome for report in reports for outcome in report.outcomes}
    return reports[-1].model_copy(
        update={
            **{name: sum(getattr(report, name) for report in reports) for name in ("unchanged", "samples", "removed")},
            "changed": any(report.changed for report in reports),
            "outcomes": {name: sum(report.outcomes.get(name, 0) for report in reports) for name in sorted(outcomes)},
            "funnel": total(report.funnel for report in reports),
            "problems": [problem for report in reports for problem in report.problems],
            "notes": list(dict.fromkeys(note for report in reports for note in report.notes)),
        }
    )
