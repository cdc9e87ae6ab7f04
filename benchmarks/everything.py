"""The time and memory of every command and flow, on a small and on a large input.

    python -m benchmarks.everything [GROUP...] [--sizes small large] [--prepare]

A command is timed from its start to its exit. A flow is timed from its submission to a running `facemill serve` to its
end. Memory is the largest resident size of any one process, looked at twenty times a second, without Prefect's server.
The inputs and the figures are kept in the work folder (about 8 GB), and the table has the last figures of every group
that has been run there. The spectral study needs timm's ResNet-18.
"""

import argparse
import itertools
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import facemill.flows  # noqa: F401  # first, to turn off Prefect's telemetry

# isort: split
import psutil
from prefect import get_client
from prefect.settings import PREFECT_HOME, temporary_settings

from benchmarks.inputs import SIZES, Inputs
from benchmarks.stills import SHARED
from facemill.flows.server import connected, local_server
from tests.crawl.site import PLUGINS, serving
from tests.flows.support import free_port, stop, wait_until
from tests.photos.support import DLIB_MODELS
from tests.support import FACEMILL

SETTINGS = """
[crawl]
search = "{search}"
request_pause_s = 0
download_pause_s = 0
[steward]
auto_approve = true
[train]
preset = "small"
contrastive.epochs = 1
finetune.epochs = 1
defface.epochs = 1
diu = {{epochs = 1, column = "variant"}}
[study]
msida = {{max_pictures = 500, resolutions = [16]}}
spectral = {{modes = ["frozen"], optimizers = ["adam"], crops = ["square"]}}
"""
RECIPES = ("contrastive", "finetune", "defface", "diu", "msida")
POLL_S = 0.05


@dataclass(frozen=True)
class Group:
    """Jobs that run in this order, in one new folder that holds these inputs."""

    inputs: tuple[str, ...]
    commands: dict[str, str] = field(default_factory=dict)
    flows: dict[str, dict[str, str]] = field(default_factory=dict)


GROUPS = {
    "build": Group(
        ("interview.mp4",),
        {"build": "build interview.mp4 --dataset built", "build, again": "build interview.mp4 --dataset built"},
        {"build-tracklets/default": {"dataset": "flow-built", "sources": "interview.mp4"}},
    ),
    "tracks": Group(
        ("tracked",),
        {
            "tracks": "tracks tracked --out tracks.parquet",
            "preview": "preview tracked --source short.mp4 --out preview.mp4",
            "export --format clips": "export tracked exported --format clips",
        },
    ),
    "crawl": Group(
        ("names.txt",),
        {"crawl": "crawl --names names.txt --dataset crawled"},
        {"crawl-interviews/default": {"dataset": "flow-crawled", "names": "names.txt"}},
    ),
    "import": Group(
        ("photos",),
        {"import": "import photos --dataset imported"},
        {"import-photos/default": {"dataset": "flow-imported", "folder": "photos"}},
    ),
    "photos": Group(
        ("photos", "imported"),
        {
            "import, again": "import photos --dataset imported",
            "licence": "licence imported research",
            "sources": "sources imported --out sources.csv",
            "augment": "augment imported",
            "augment, again": "augment imported",
        },
    ),
    "variants": Group(("imported",), flows={"synthesize-variants/default": {"dataset": "imported"}}),
    "capture": Group(
        ("stills",),
        {"capture ingest": "capture ingest stills --dataset ingested", "capture report": "capture report ingested"},
        {"ingest-captures/default": {"dataset": "flow-ingested", "folder": "stills"}},
    ),
    "read": Group(
        ("samples",),
        {
            "models": "models",
            "status": "status samples",
            "samples": "samples samples --out samples.parquet",
            "samples --where": "samples samples --out frontal.parquet --where 'abs(yaw_deg) < 10'",
            "samples --distinct --max-per-person": "samples samples --out few.parquet --distinct --max-per-person 20",
            "verify": "verify samples",
            "report": "report samples",
        },
    ),
    "link": Group(("samples",), {"link": "link samples"}),
    "audit": Group(("fewer-photos",), {"audit": "audit fewer-photos"}),
    "steward": Group(
        ("samples",),
        {
            "approve": "approve samples",
            "reject --source": "reject samples --source /videos/0000002.mp4 --yes",
            "restore": "restore samples --source /videos/0000002.mp4 --yes",
            "reject --where": "reject samples --where 'abs(yaw_deg) > 45' --yes",
            "revert": "revert samples --to 2 --yes",
            "resplit": "resplit samples --test-share 0.2 --yes",
            "erase": "erase samples --source /videos/0000001.mp4 --yes",
            "enforce-retention": "enforce-retention samples --yes",
            "log": "log samples",
            "diff": "diff samples",
            "gc": "gc samples",
        },
    ),
    "steward-flows": Group(
        ("samples",),
        flows={
            "approve-snapshot/scheduled": {"dataset": "samples"},
            "enforce-retention/daily": {"dataset": "samples"},
            "collect-garbage/default": {"dataset": "samples"},
            "start-training/default": {"dataset": "samples"},
        },
    ),
    "export": Group(
        ("fewer-samples",),
        {
            f"export --format {name}": f"export fewer-samples exported --format {name}"
            for name in ("webdataset", "parquet", "imagefolder", "recordio")
        },
    ),
    "evaluate": Group(("pairs.txt",), {"evaluate": "evaluate sface --pairs pairs.txt"}),
    "train": Group(
        ("augmented", "ingested"),
        {
            **{f"train {name}": f"train {name} --dataset augmented --out runs/{name}" for name in RECIPES},
            "train spectral-study": "train spectral-study --dataset ingested --out runs/spectral-study",
        },
    ),
    # The recipes' flows differ only in the function that they call.
    "train-flow": Group(("augmented",), flows={"train-contrastive/default": {"dataset": "augmented", "out": "run"}}),
}


def largest_mb(root: int, wait: Callable[[], bool]) -> float:
    """`wait` returns within `POLL_S`, and says whether the work has ended."""
    largest, processes = 0, []
    for poll in itertools.takewhile(lambda _: not wait(), itertools.count()):
        with suppress(psutil.NoSuchProcess):
            if poll % 10 == 0:  # listing the children is slow
                processes = [psutil.Process(root), *psutil.Process(root).children(recursive=True)]
            largest = max([largest, *(process.memory_info().rss for process in processes)])
    return largest / 1e6


def command(arguments: str, folder: Path) -> tuple[float, float]:
    shutil.rmtree(folder / "exported", ignore_errors=True)
    os.sync()
    start = time.perf_counter()
    with (folder / "output").open("w") as output:
        process = subprocess.Popen([*FACEMILL, *shlex.split(arguments)], cwd=folder, stdout=output, stderr=output)

    def wait() -> bool:
        with suppress(subprocess.TimeoutExpired):
            process.wait(POLL_S)
        return process.returncode is not None

    megabytes = largest_mb(process.pid, wait)
    assert not process.returncode, (folder / "output").read_text()
    return time.perf_counter() - start, megabytes


def flow(name: str, parameters: dict[str, str], server: int) -> tuple[float, float]:
    def is_idle() -> bool:
        with suppress(psutil.NoSuchProcess):
            return all(child.memory_info().rss < 200e6 for child in psutil.Process(server).children(recursive=True))
        return False

    wait_until(is_idle)  # the run before may still be exiting
    with get_client(sync_client=True) as client:
        run = client.create_flow_run_from_deployment(client.read_deployment_by_name(name).id, parameters=parameters)
        polls = itertools.count()

        def wait() -> bool:
            time.sleep(POLL_S)
            return next(polls) % 20 == 0 and client.read_flow_run(run.id).state.is_final()

        megabytes, state = largest_mb(server, wait), client.read_flow_run(run.id).state
    assert state.is_completed(), state.message
    return (state.timestamp - run.created).total_seconds(), megabytes


@contextmanager
def served(folder: Path) -> Iterator[int]:
    """The process id of `facemill serve`."""
    with local_server(free_port()) as url, connected(url), (log := folder / "serve.log").open("w") as output:
        environment = os.environ | {"PREFECT_API_URL": url}
        process = subprocess.Popen([*FACEMILL, "serve"], cwd=folder, env=environment, stdout=output, stderr=output)
        try:
            wait_until(lambda: "Serving." in log.read_text())
            yield process.pid
        finally:
            stop(process)


def measure(group: Group, inputs: Inputs) -> Iterator[tuple[str, tuple[float, float]]]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=inputs.folder)))
        site = stack.enter_context(serving())
        os.environ["PREFECT_HOME"] = str(folder / "prefect")
        stack.enter_context(temporary_settings({PREFECT_HOME: folder / "prefect"}))
        for name in group.inputs:
            inputs.put(name, folder)
        if "names.txt" in group.inputs:
            inputs.publish(site)
        (folder / "facemill.toml").write_text(SETTINGS.format(search=site.settings["search"]))
        yield from ((name, command(line, folder)) for name, line in group.commands.items())
        if group.flows:
            server = stack.enter_context(served(folder))
            yield from ((name, flow(name, parameters, server)) for name, parameters in group.flows.items())


def print_table(figures: dict[str, dict[str, list[float]]]) -> None:
    """`figures` has seconds and megabytes, by job and by size."""
    header = [f"{size}, {unit}" for unit in ("s", "MB") for size in SIZES]
    print(f"| job | {' | '.join(header)} |\n|---{'|--:' * len(header)}|")
    names = [name for group in GROUPS.values() for name in group.commands]
    for name in names + [name for group in GROUPS.values() for name in group.flows]:
        if row := figures.get(name):
            cells = [f"{row[size][0]:.1f}" if size in row else "" for size in SIZES]
            cells += [f"{row[size][1]:,.0f}" if size in row else "" for size in SIZES]
            print(f"| `{name}` | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)}; by default all")
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=list(SIZES))
    parser.add_argument("--prepare", action="store_true", help="only make the groups' inputs")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "facemill-everything"))
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    folders = [str(SHARED / "models"), DLIB_MODELS, os.environ.get("FACEMILL_MODELS", "")]
    modules = [PLUGINS, *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ.update(FACEMILL_MODELS=os.pathsep.join(folders), PYTHONPATH=os.pathsep.join(modules))
    os.environ["no_proxy"] = "127.0.0.1"
    kept = options.work / "figures.json"
    figures = json.loads(kept.read_text()) if kept.exists() else {}
    for size, group in itertools.product(options.sizes, [GROUPS[name] for name in options.groups or GROUPS]):
        inputs = Inputs(options.work.resolve() / size, SIZES[size])
        for name in group.inputs:
            inputs.path(name)
        for name, (seconds, megabytes) in () if options.prepare else measure(group, inputs):
            figures.setdefault(name, {})[size] = [seconds, megabytes]
            kept.write_text(json.dumps(figures))
            print(f"{size} {name}: {seconds:.1f} s, {megabytes:.0f} MB", file=sys.stderr, flush=True)
    print_table(figures)


if __name__ == "__main__":
    main()
