import json
import random
import re
import subprocess
import sys
import time
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from facemill.cli import app
from facemill.common.errors import UsageError
from facemill.demo import FPS, render_interview, scene, talking, write_video
from facemill.storage.purposes import today
from facemill.storage.shards import read_images
from facemill.storage.steward.approvals import approve, unannounced
from facemill.storage.steward.erase import receipts
from facemill.storage.steward.uses import record_use
from facemill.storage.verify import verify
from tests.flows.support import free_port
from tests.steward.support import A, B, add, add_still, correct, keys, traces
from tests.support import FACEMILL, facemill


def invoke(*arguments, expect=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result.output


def test_erase_shows_what_would_go_and_needs_yes(dataset):
    add_still(dataset, A, "[bold]s01", "one", "capture")
    record_use(add(dataset, B, title="an evening with [bold]s01"), "export", "/exports/all", "parquet")
    asked = ("erase", dataset.location, "--subject", "[bold]s01")
    preview = invoke(*asked, expect=2)
    for text in ("/stills/[bold]s01/", "2 samples of 1 source ", "/exports/all", f"and stay: {B}", "--yes"):
        assert text in preview
    assert len(keys(dataset)) == 8

    assert "/exports/all" in invoke(*asked, "--yes", "--by", "kim", "--why", "ticket 12")
    assert [(receipt.who, receipt.why) for receipt in receipts(dataset)] == [("kim", "ticket 12")]
    assert "already covers" in invoke(*asked, "--yes")
    assert len(keys(dataset)) == 6


def test_log_diff_retention_and_gc(dataset):
    approve(add(dataset, A), "kim", "fine")
    add(dataset, B, consent_reference="form", consent_expires=today() - timedelta(1))
    correct(dataset, "reject_tracklet", f"{A}-t0", why="a poster")
    assert "From snapshot 1 to 3: 6 -> 10 samples" in invoke("diff", dataset.location)
    assert json.loads(invoke("diff", dataset.location, 2, 3, "--json"))["sources_changed"] == [A]
    assert "kept whole: 1, 3." in invoke("gc", dataset.location, "--keep-last", 1)
    assert "6 samples of 1 source " in invoke("enforce-retention", dataset.location, expect=2)
    assert "Erased 6 samples" in invoke("enforce-retention", dataset.location, "--yes")
    assert "No consent has expired" in invoke("enforce-retention", dataset.location)

    events = json.loads(invoke("log", dataset.location, "--json"))
    kinds = ["snapshot", "approval", "snapshot", "decision", "decision", "snapshot", "erasure", "snapshot"]
    assert [event["kind"] for event in events] == kinds
    assert ["no longer" in event["what"] for event in events if event["kind"] == "snapshot"] == [0, 1, 1, 0]
    assert "a poster" in invoke("log", dataset.location)
    assert "a poster" not in invoke("log", dataset.location, "--limit", 2)


def test_a_real_video_is_built_approved_erased_and_refused(dataset, tmp_path):
    pytest.importorskip("yuface")
    video, where = tmp_path / "Dr. Zoë Lovelace 2.0.mp4", dataset.location
    render_interview(video)
    no_server = {"PREFECT_HOME": str(tmp_path / "prefect"), "PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api"}
    facemill("build", video, "--dataset", where, "--workers", 1)
    images = list(read_images(dataset.store, dataset.head().samples()))
    assert images
    assert "facemill licence" in facemill("approve", where, expect=1, env=no_server)
    invoke("licence", where, "own footage")
    assert "No Prefect server answers" in facemill("approve", where, "--by", "kim", env=no_server)
    assert [approval.who for approval in unannounced(dataset)] == ["kim"]

    invoke("erase", where, "--source", video, "--yes")
    assert "erased" in facemill("build", video, "--dataset", where, "--workers", 1)
    stored = b"".join(dataset.store.read(path) for path in dataset.store.sizes(""))
    assert not any(image in stored for image in images)
    assert traces(dataset, names=["lovelace"]) == []
    assert "can no longer be opened" in facemill("verify", where, "--snapshot", 1, expect=1)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_the_erase_command_finishes_after_real_kills(dataset):
    ids, rng = [f"{number:016x}" for number in range(3)], random.Random(0)
    for id_ in (*ids, A):
        add(dataset, id_, title=f"Lovelace {id_}" if id_ != A else "")
    doomed = keys(dataset) - keys(dataset, A)
    for id_ in ids:
        command, before = ["erase", dataset.location, "--source", id_, "--yes"], dataset.store.sizes("erasures")
        with subprocess.Popen([*FACEMILL, *command], stdout=subprocess.DEVNULL) as process:
            while dataset.store.sizes("erasures") == before and process.poll() is None:
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.05))
            process.kill()
        assert verify(dataset.head(), 1) == []
        invoke(*command)
    assert traces(dataset, doomed, ["lovelace"]) == []
    assert len(keys(dataset)) == 6


def test_erase_finds_a_file_by_any_path_and_says_what_is_left_to_do(dataset, tmp_path):
    (video := tmp_path / "talk.mp4").touch()
    approve(add(dataset, A, origin=str(video)), "kim")
    with pytest.raises(UsageError, match=re.escape(f"--source '{video}'")):
        invoke("erase", dataset.location, "--source", "talk.mp4")
    said = invoke("erase", dataset.location, "--source", tmp_path / "sub/../talk.mp4", "--yes")
    assert f"yours to delete: 1, such as {video}" in said and "approved snapshot 1 can no longer" in said


def test_an_erasure_holds_against_a_real_build_beside_it(dataset, tmp_path):
    pytest.importorskip("yuface")
    videos = [tmp_path / f"{name}.mp4" for name in ("Lovelace", "other")]
    render_interview(videos[0])
    write_video(videos[1], (scene(9, (talking(1, n / FPS), 0, 60, 240)) for n in range(4 * FPS)))
    facemill("build", videos[0], "--dataset", dataset.location)
    images = list(read_images(dataset.store, dataset.head().samples()))
    rebuild = [*FACEMILL, "build", *videos, "--dataset", dataset.location, "--crops", "aligned,wide", "--workers", "1"]
    with subprocess.Popen(rebuild, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as build:
        while not dataset.store.sizes("staging") and build.poll() is None:
            time.sleep(0.01)
        invoke("erase", dataset.location, "--source", videos[0], "--yes")
    stored = b"".join(dataset.store.read(path) for path in dataset.store.sizes(""))
    assert images and not any(image in stored for image in images)
    assert traces(dataset, names=["lovelace"]) == [] and verify(dataset.head(), 1) == []
    assert [source.origin for source in dataset.head().sources().values() if source.samples] == [str(videos[1])]
