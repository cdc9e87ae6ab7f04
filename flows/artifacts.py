"""What a run shows in Prefect's UI. Names, paths and reasons are shown as they are, never as Markdown."""

import httpx
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from facemill.api.reports import problem_rows
from facemill.common.markdown import markdown_table, markdown_text
from facemill.pipelines.report import Report
from facemill.storage.dataset import Dataset
from facemill.storage.status import status

LISTED_PROBLEMS = 200


def publish(key: str, title: str, *blocks: str) -> None:
    """A Markdown artifact of the current run. `key` takes lower-case letters, digits and dashes."""
    try:
        create_markdown_artifact("\n\n".join(filter(None, blocks)), key, title)
    except httpx.TransportError:  # the work itself is done, and must not be reported as failed
        get_run_logger().warning("The Prefect server does not answer, so the artifact %s was not published.", key)


def publish_report(report: Report) -> None:
    """The artifacts `funnel` and `manifest-summary`."""
    problems = problem_rows(report.problems)
    drops = [drop.row() for drop in report.funnel.drops]
    publish(
        "funnel",
        "What this run kept and dropped",
        f"**{markdown_text(report.headline())}**",
        markdown_table(("outcome", "source", "reason"), problems[:LISTED_PROBLEMS]),
        "`facemill sources DIR --out sources.csv` lists the rest." if problems[LISTED_PROBLEMS:] else "",
        markdown_table(("stage", "count"), report.stages()),
        markdown_table(("count", "dropped", "as", "setting"), drops),
        *map(markdown_text, report.notes),
    )
    if not report.snapshot:
        return
    state = status(Dataset(report.dataset).snapshot(report.snapshot))
    facts = [
        ("dataset", state.dataset),
        ("snapshot", state.snapshot),
        ("manifest SHA-256", state.sha256),
        *state.facts(),
    ]
    models = [(role, use.name, use.licence, use.sha256[:12]) for role, use in state.models.items()]
    publish(
        "manifest-summary",
        f"The dataset at snapshot {state.snapshot}",
        markdown_table(("fact", "value"), facts),
        markdown_table(("role", "model", "licence", "SHA-256"), models),
    )
