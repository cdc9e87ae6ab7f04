"""The time and memory of every command and flow, at a tenth of the usual input and at ten times the usual.

A command is timed from its start to its exit. A flow is timed from its submission to a running `facemill serve` to its
end. Memory is the largest resident size of any one process, looked at five times a second, without Prefect's server.
It takes about 40 minutes and 25 GB of the temporary folder. The spectral study needs timm's ResNet-18.
"""

import argparse
import itertools
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import facemill.flows  # noqa: F401  # first, to turn off Prefect's telemetry

# isort: split
import psutil
from prefect import get_client
from prefect.settings import PREFECT_HOME, temporary_settings

from benchmarks.inputs import Inputs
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
COMMANDS = {
    "build": "build interview.mp4 --dataset built",
    "crawl": "crawl --names names.txt --dataset crawled",
    "import": "import photos --dataset imported",
    "import, again": "import photos --dataset imported",
    "augment": "augment imported",
    "licence": "licence imported research",
    "sources": "sources imported --out sources.csv",
    "capture ingest": "capture ingest stills --dataset ingested",
    "capture report": "capture report ingested",
    "status": "status samples",
    "samples": "samples samples --out samples.parquet",
    "verify": "verify samples",
    "report": "report samples",
    "approve": "approve samples",
    **{
        f"export {name}": f"export samples exported --format {name}"
        for name in ("webdataset", "parquet", "imagefolder", "recordio")
    },
    "erase": "erase samples --source /videos/0000001.mp4 --yes",
    "enforce-retention": "enforce-retention samples --yes",
    "log": "log samples",
    "diff": "diff samples",
    "gc": "gc samples",
    "evaluate": "evaluate sface --pairs pairs.txt",
    **{f"train {name}": f"train {name} --dataset imported --out runs/{name}" for name in RECIPES},
    "train spectral-study": "train spectral-study --dataset ingested --out runs/spectral-study",
}
FLOWS = {
    "build-tracklets/default": {"dataset": "flow-built", "sources": "interview.mp4"},
    "crawl-interviews/default": {"dataset": "flow-crawled", "names": "names.txt"},
    "import-photos/default": {"dataset": "flow-imported", "folder": "photos"},
    "synthesize-variants/default": {"dataset": "flow-imported"},
    "ingest-captures/default": {"dataset": "flow-ingested", "folder": "stills"},
    "approve-snapshot/scheduled": {"dataset": "samples"},
    "enforce-retention/daily": {"dataset": "samples"},
    "collect-garbage/default": {"dataset": "samples"},
    **{f"train-{name}/default": {"dataset": "flow-imported", "out": f"flow-runs/{name}"} for name in RECIPES},
    "train-spectral-study/default": {"dataset": "flow-ingested", "out": "flow-runs/spectral-study"},
    "start-training/default": {"dataset": "samples"},
}


def largest_mb(root: int, wait: Callable[[], bool]) -> float:
    """`wait` returns within a fifth of a second, and says whether the work has ended."""
    largest = 0
    while not wait():
        with suppress(psutil.NoSuchProcess):
            processes = [psutil.Process(root), *psutil.Process(root).children(recursive=True)]
            largest = max(largest, *(process.memory_info().rss for process in processes))
    return largest / 1e6


def command(arguments: str, folder: Path) -> tuple[float, float]:
    shutil.rmtree(folder / "exported", ignore_errors=True)
    os.sync()
    start = time.perf_counter()
    with (folder / "output").open("w") as output:
        process = subprocess.Popen([*FACEMILL, *shlex.split(arguments)], cwd=folder, stdout=output, stderr=output)

    def wait() -> bool:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.2)
        return process.returncode is not None

    megabytes = largest_mb(process.pid, wait)
    assert not process.returncode, (folder / "output").read_text()
    return time.perf_counter() - start, megabytes


def flow(name: str, server: int) -> tuple[float, float]:
    def is_idle() -> bool:
        with suppress(psutil.NoSuchProcess):
            return all(child.memory_info().rss < 200e6 for child in psutil.Process(server).children(recursive=True))
        return False

    wait_until(is_idle)  # the run before may still be exiting
    with get_client(sync_client=True) as client:
        run = client.create_flow_run_from_deployment(client.read_deployment_by_name(name).id, parameters=FLOWS[name])
        looks = itertools.count()

        def wait() -> bool:
            time.sleep(0.2)
            return next(looks) % 5 == 0 and client.read_flow_run(run.id).state.is_final()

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


def measure(scale: float, only: list[str]) -> Iterator[tuple[str, tuple[float, float]]]:
    with ExitStack() as stack:
        folder, site = Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.enter_context(serving())
        os.environ["PREFECT_HOME"] = str(folder / "prefect")
        stack.enter_context(temporary_settings({PREFECT_HOME: folder / "prefect"}))
        Inputs(folder, scale).write(site)
        (folder / "facemill.toml").write_text(SETTINGS.format(search=site.settings["search"]))
        yield from ((name, command(line, folder)) for name, line in COMMANDS.items() if name in only)
        if chosen := [name for name in FLOWS if name in only]:
            server = stack.enter_context(served(folder))
            yield from ((name, flow(name, server)) for name in chosen)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=float, nargs="+", default=[0.1, 10])
    parser.add_argument("--only", nargs="+", default=[*COMMANDS, *FLOWS], help="rows; some need those above them")
    options = parser.parse_args()
    folders = [str(SHARED / "models"), DLIB_MODELS, os.environ.get("FACEMILL_MODELS", "")]
    os.environ.update(FACEMILL_MODELS=os.pathsep.join(folders), PYTHONPATH=PLUGINS, no_proxy="127.0.0.1")
    rows: dict[str, list[tuple[float, float]]] = {}
    for scale in options.scales:
        for name, figures in measure(scale, options.only):
            rows.setdefault(name, []).append(figures)
            print(f"{scale:g}x {name}: {figures[0]:.1f} s, {figures[1]:.0f} MB", file=sys.stderr, flush=True)
    header = [f"{scale:g}x, {unit}" for unit in ("s", "MB") for scale in options.scales]
    print(f"| job | {' | '.join(header)} |\n|---{'|--:' * len(header)}|")
    for name, figures in rows.items():
        cells = [f"{seconds:.1f}" for seconds, _ in figures] + [f"{megabytes:,.0f}" for _, megabytes in figures]
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
