import os
import subprocess
import sys

import psutil
import pytest

from facemill.common.errors import FacemillError, UsageError
from facemill.pipelines import launcher, workers
from facemill.pipelines.workers import Processes, WorkerCrashedError


class AwkwardError(Exception):
    def __init__(self, first, second):
        super().__init__(first)


@pytest.mark.parametrize("kind", [launcher.ForkingLauncher, launcher.Launcher])
def test_results_errors_and_crashes_come_back_and_no_process_stays(kind, monkeypatch):
    def refuse(text):
        raise UsageError(text)

    def awkward(_):
        raise AwkwardError(1, 2)

    monkeypatch.setattr(workers, "new_launcher", kind)
    monkeypatch.setenv("SET_JUST_NOW", kind.__name__)
    with Processes(1, ["colorsys"]) as processes:
        assert list(processes.map(lambda name: os.environ[name], ["SET_JUST_NOW"])) == [kind.__name__]
        assert list(processes.map(lambda name: name in sys.modules, ["colorsys", "torch"])) == [True, False]
        with pytest.raises(UsageError, match="wrong") as raised:
            list(processes.map(refuse, ["wrong"]))
        assert "in refuse" in str(raised.value.__cause__)
        with pytest.raises(RuntimeError, match="AwkwardError"):
            list(processes.map(awkward, [0]))
        with pytest.raises(WorkerCrashedError):
            list(processes.map(os._exit, [1]))
        pid = next(processes.map(lambda _: os.getpid(), [0]))
    assert not psutil.pid_exists(pid)


def test_a_worker_that_cannot_start_is_not_blamed_on_the_input(tmp_path, monkeypatch):
    (tmp_path / "fatal.py").write_text("import os; os._exit(1)")
    monkeypatch.syspath_prepend(tmp_path)
    with Processes(1, ["fatal"]) as processes, pytest.raises(FacemillError, match="could not start"):
        list(processes.map(abs, [1]))


def test_a_busy_worker_ends_when_its_caller_is_killed():
    script = (
        "import os, time; from facemill.pipelines.workers import Processes;"
        "import multiprocessing; multiprocessing.current_process().daemon = True;"  # as in a Dask worker
        "list(Processes(1).map(lambda _: [print(os.getpid()), time.sleep(600)], [0]))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as caller:
        worker = int(caller.stdout.readline())
        caller.kill()
        caller.communicate(timeout=60)  # the pipe closes only when every process has gone
    assert not psutil.pid_exists(worker)
