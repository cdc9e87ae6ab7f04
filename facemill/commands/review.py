"""The review page and the report."""

from pathlib import Path
from typing import Annotated

import typer

from facemill.api.options import ByOption, DatasetArgument, SnapshotOption, acting_as
from facemill.commands.binding import command
from facemill.terminal import Bar, say

app = typer.Typer()


@command(app)
def review(
    dataset: DatasetArgument,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, show_default=False, help="Default: any free port.")
    ] = 0,
    by: ByOption = None,
    browser: Annotated[bool, typer.Option(help="Open the page, when run from a desktop's terminal.")] = True,
) -> None:
    """Open a local page to judge, correct and approve the newest snapshot."""
    import os
    import sys
    import threading
    import webbrowser
    from contextlib import suppress

    from facemill.common.errors import NoDatasetError
    from facemill.review.listener import Listener
    from facemill.storage.store import open_store

    if not (store := open_store(dataset)).sizes("snapshots"):
        raise NoDatasetError(store.url())
    listener = Listener(port)
    with suppress(KeyboardInterrupt):
        say(f"Review at {listener.url}", "bold")
        say("The address holds the token: keep it to yourself. Decisions are saved as you make them. Ctrl+C stops.")
        desktop = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        if browser and desktop and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[listener.launch_url()], daemon=True).start()

        from facemill.review.handlers import Handlers
        from facemill.review.server import ReviewServer
        from facemill.storage.dataset import Dataset

        with ReviewServer(Handlers(Dataset(dataset), acting_as(by)), listener) as server:
            server.serve_forever()


@command(app)
def report(
    dataset: DatasetArgument,
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The HTML file to write.")] = Path("report.html"),
    faces: Annotated[bool, typer.Option("--faces", help="Show faces of the 50 most doubtful people.")] = False,
    names: Annotated[bool, typer.Option("--names", help="Show the sources' titles, names and addresses.")] = False,
    snapshot: SnapshotOption = None,
) -> None:
    """Write a snapshot's summary as one HTML file to send on, without faces or names unless asked."""
    from facemill.review.report import write_report
    from facemill.storage.dataset import Dataset

    source = Dataset(dataset).snapshot(snapshot)
    with Bar() as bar:
        bar.start("Summarising", None)
        write_report(source, out, faces, names)
    holds = f"{'faces' if faces else 'no faces'} and {'names' if names else 'no names'}"
    say(f"Wrote the report on snapshot {source.number} to {out}. It holds {holds}.")
