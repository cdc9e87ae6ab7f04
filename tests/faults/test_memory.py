"""Under a limit on memory or threads, a command works or says why not. It never hangs."""

import subprocess
import sys

from tests.support import FACEMILL

NO_THREADS = """
import threading
from facemill.cli import main
threading.stack_size(1 << 40)  # more than the limit allows
main()
"""


def limited(*command):
    limit = ["sh", "-c", 'ulimit -v 2000000 && exec "$@"', "sh"]
    return subprocess.run([*limit, *command], capture_output=True, text=True, timeout=120)


def test_an_import_in_two_gigabytes_of_address_space(inputs, tmp_path):
    arguments = "import", inputs / "photos", "--dataset", tmp_path, "--workers", "2"
    failed = limited(sys.executable, "-c", NO_THREADS, *arguments)
    assert (failed.returncode, "Traceback" in failed.stderr) == (1, False), failed.stderr
    assert "memory or threads ran out" in failed.stderr
    done = limited(*FACEMILL, *arguments)
    assert "Added 6 samples" in done.stdout, done.stderr
