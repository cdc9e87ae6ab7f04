"""Each command that adds samples meets a kill, a full disk or a read-only one at a write drawn by seed."""

import random
import shutil
import subprocess
import sys

import pytest

from facemill.storage.dataset import Dataset
from facemill.storage.verify import verify
from tests.support import contents, facemill, make_dataset

FAULTY = """
import errno, itertools, os, sys
from facemill.cli import main
fault, writes, flush = sys.argv.pop(1), itertools.count(-int(sys.argv.pop(1))), os.fsync
def fsync(descriptor):
    if next(writes) >= 0:
        if fault == "kill":
            os.kill(os.getpid(), 9)
        raise OSError(getattr(errno, fault), os.strerror(getattr(errno, fault)))
    flush(descriptor)
os.fsync = fsync
main()
"""
MESSAGES = {"kill": "", "ENOSPC": "No space left on device", "EROFS": "Read-only file system"}


@pytest.mark.parametrize("command", ["build", "import", "augment"])
def test_nothing_committed_is_lost_and_a_rerun_finishes(inputs, tmp_path, command):
    def arguments(dataset):
        source = {"build": [inputs / "videos", "--dataset"], "import": [inputs / "photos", "--dataset"]}
        return [command, *source.get(command, []), dataset.location]

    before = make_dataset(tmp_path / "before")
    unbroken, broken = (Dataset(shutil.copytree(before.location, tmp_path / name)) for name in ("unbroken", "broken"))
    facemill(*arguments(unbroken))
    rng = random.Random(command)
    for fault, message in MESSAGES.items():
        faulty = [sys.executable, "-c", FAULTY, fault, str(rng.randrange(6)), *arguments(broken)]
        done = subprocess.run(faulty, capture_output=True, text=True, timeout=120)
        assert done.returncode == (-9 if fault == "kill" else 1), done.stderr
        assert message in done.stderr
        assert "Traceback" not in done.stderr
        assert verify(broken.head(), 1) == []
        assert contents(before).items() <= contents(broken).items()
    facemill(*arguments(broken))
    assert contents(broken) == contents(unbroken)
