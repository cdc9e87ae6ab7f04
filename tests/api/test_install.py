"""Each way of installing, into an empty environment that borrows only the dependencies of this one."""

import json
import os
import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.api.project import FOLDERS, ROOT, run, write_project
from tests.video.films import alone, film

pytestmark = pytest.mark.skipif(not (shutil.which("uv") and shutil.which("git")), reason="needs uv and git")

ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
OFFLINE = "--offline", "--no-cache", "--no-config", "--no-build-isolation"
INSPECT = """
import importlib.util, json, pathlib, sys
import facemill
def files(package):
    folder = pathlib.Path(importlib.util.find_spec(package).origin).parent
    return [f"{package.rpartition('.')[2]}/{path.relative_to(folder)}" for path in folder.rglob("*") if path.is_file()]
packages = ["facemill", *(f"facemill.{name}" for name in sys.argv[1:])]
print(json.dumps({
    "origin": facemill.__file__,
    "top": [name for name in sys.argv[1:] if importlib.util.find_spec(name)],
    "files": [file for package in packages for file in files(package)],
}))
"""


def source_files():
    found = (path for name in ("facemill", *FOLDERS) for path in (ROOT / name).rglob("*"))
    kept = {str(path.relative_to(ROOT)) for path in found if path.is_file() and "__pycache__" not in path.parts}
    return kept - {f"facemill/{name}" for name in FOLDERS}


def checkout(folder, links):
    """Without `links`, each is a text file that holds its target, as git writes them on Windows."""
    for file in (*source_files(), "pyproject.toml", "README.md"):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, folder / file)
    for name in FOLDERS:
        link = folder / "facemill" / name
        link.symlink_to(f"../{name}") if links else link.write_text(f"../{name}")
    return folder


def install(folder, way, links):
    source = checkout(folder / "checkout", links)
    venv.create(folder / "env", symlinks=True)
    python = folder / "env/bin/python"
    (packages,) = (folder / "env/lib").glob("*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))  # its own .pth files are not read
    if way == "git":
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=a", "-c", "user.email=a@localhost", "commit", "-m", "a"],
        ):
            run("git", *step, cwd=source)
        wanted = [f"facemill @ git+{source.as_uri()}"]
    elif way == "editable":
        wanted = ["--editable", source]
    else:
        run("uv", "build", f"--{way}", *OFFLINE, "--python", sys.executable, cwd=source, env=ENVIRONMENT)
        wanted = list((source / "dist").glob("facemill*"))
    run("uv", "pip", "install", *OFFLINE, "--no-deps", "--python", python, *wanted, env=ENVIRONMENT)
    return python


@pytest.mark.parametrize(
    ("way", "links"), [("wheel", False), ("sdist", True), ("sdist", False), ("git", True), ("editable", False)]
)
def test_an_installation_is_one_package_with_all_its_files(tmp_path, way, links):
    python = install(tmp_path, way, links)
    found = json.loads(run(python, "-I", "-c", INSPECT, *FOLDERS).stdout)
    assert Path(found["origin"]).is_relative_to(tmp_path / ("checkout" if way == "editable" else "env"))
    assert found["top"] == []
    assert source_files() <= set(found["files"])
    if way in ("wheel", "editable"):
        project = write_project(tmp_path / "project")
        film(project / "talk.mp4", lambda t: alone(0, t), 2)
        (project / "mine.py").write_text("import facemill\nprint(facemill.build('talk.mp4', 'faces').outcomes)\n")
        done = run(python, "mine.py", cwd=project, env=ENVIRONMENT)
        assert (done.stdout, done.stderr) == ("{'built': 1}\n", "")
        assert "intact" in run(python.with_name("facemill"), "verify", "faces", cwd=project, env=ENVIRONMENT).stdout
