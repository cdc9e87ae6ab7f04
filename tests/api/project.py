"""A user's project whose own modules have the names of facemill's folders."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = ("capture", "flows", "pipelines", "storage", "training")


def write_project(folder):
    """Importing any of its modules is an error."""
    for module in ("storage.py", *(f"{name}/__init__.py" for name in FOLDERS)):
        (folder / module).parent.mkdir(parents=True, exist_ok=True)
        (folder / module).write_text(f"raise SystemExit('imported the user file {module}')\n")
    return folder


def run(*command, cwd=None, env=None):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd, env=env, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def example(name, *arguments, cwd):
    return run(sys.executable, ROOT / "examples" / name, *arguments, cwd=cwd)
