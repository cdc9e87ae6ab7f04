import json
import shutil

import httpx
import psutil
import pytest
from prefect.client.schemas.actions import DeploymentScheduleCreate, WorkPoolCreate
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments import run_deployment
from prefect.settings import PREFECT_API_URL, temporary_settings

from facemill.common.errors import UsageError
from facemill.flows.build import build_tracklets, deployments
from facemill.flows.server import connected, find_server
from facemill.settings import Settings
from facemill.storage.dataset import Dataset
from facemill.storage.verify import verify
from tests.api.project import write_project
from tests.crawl.site import serving
from tests.flows.support import artifacts, finished, free_port, prefect, runs_of, task_runs, wait_until
from tests.support import facemill


def test_served_builds_from_prefect_s_command_line(serve, client, tmp_path, videos):
    shutil.copytree(videos, write_project(tmp_path) / "videos")
    (tmp_path / "videos/broken.mp4").write_text("not a video")
    (tmp_path / "other.toml").write_text(
        "[video]\nmax_samples = 1\n[schedule]\nnightly_cron = '5 4 29 2 *'\ntimezone = 'Asia/Tokyo'\n"
        "nightly_sources = ['videos']\n"
    )
    client.create_work_pool(WorkPoolCreate(name="earlier", type="process"))
    leap_day = DeploymentScheduleCreate(schedule=CronSchedule(cron="0 0 29 2 *"))
    flow_id = client.create_flow_from_name("build-tracklets")
    client.create_deployment(flow_id, "default", work_pool_name="earlier", schedules=[leap_day])
    serve("--config", "other.toml", "--dataset", "faces")
    default = client.read_deployment_by_name("build-tracklets/default")
    assert (default.work_pool_name, default.schedules) == (None, [])
    (nightly,) = client.read_deployment_by_name("build-tracklets/nightly").schedules
    assert (nightly.schedule.cron, nightly.schedule.timezone, nightly.active) == ("5 4 29 2 *", "Asia/Tokyo", True)
    form = default.parameter_openapi_schema
    field = form["definitions"]["VideoSettings"]["properties"]["min_face_px"]
    assert field["description"].startswith("Smallest face") and "Default: 64" in field["description"]
    # The UI sends a form's defaults as if they had been typed, and they would beat what the dataset has recorded.
    assert '"default"' not in json.dumps(form["definitions"]) and not form["properties"]["settings"].get("default")

    changes = json.dumps({"video": {"min_face_px": 48}})
    run = ["deployment", "run", "build-tracklets/default", "--watch", "--watch-interval=1"]
    prefect(*run, "-p", "sources=videos", "-p", f"settings={changes}", expect=1)

    (ended,) = runs_of(client, "build-tracklets/default")
    assert ended.state.message.startswith(f"1 source failed: {tmp_path / 'videos/broken.mp4'}")
    tasks = task_runs(client, ended.id, 5)
    assert sorted(name for name in tasks if tasks[name].state.is_completed()) == [f"talk {n}.mp4" for n in range(4)]
    assert artifacts(client, ended.id).keys() == {"funnel", "manifest-summary", "progress"}
    manifest = Dataset(tmp_path / "faces").head().manifest
    assert (manifest.samples, manifest.settings["video"]["min_face_px"]) == (4, 48)
    assert "Traceback" not in (tmp_path / "serve.log").read_text()

    # Two runs at once, of the same videos into another dataset.
    (tmp_path / "videos/broken.mp4").unlink()
    both = [client.read_deployment_by_name(f"build-tracklets/{name}").id for name in ("default", "nightly")]
    given = {"dataset": "twice", "sources": ["videos"], "settings": Settings(video={"min_face_px": 48})}
    runs = [client.create_flow_run_from_deployment(id_, parameters=given) for id_ in both]
    assert runs[0].parameters["settings"] == {"video": {"min_face_px": 48}}
    assert [finished(client, run.id).state.name for run in runs] == ["Completed"] * 2
    head = Dataset(tmp_path / "twice").head()
    assert (head.number, head.manifest.samples, verify(head, 1)) == (1, 4, [])


def test_the_nightly_run_crawls_and_builds_only_what_is_new(tmp_path, videos, monkeypatch):
    monkeypatch.setenv("FACEMILL_CACHE", str(tmp_path / "cache"))
    (tmp_path / "names.txt").write_text("Ada\n")
    with serving() as site:
        site.video("first", "Ada interview", data=(videos / "talk 0.mp4").read_bytes())
        schedule = {"dataset": str(tmp_path / "faces"), "nightly_sources": [str(videos / "talk 1.mp4")]}
        settings = Settings(crawl=site.settings | {"names": tmp_path / "names.txt"}, schedule=schedule)
        parameters = deployments(settings)[1].defaults(settings)
        assert build_tracklets(**parameters).outcomes == {"built": 2}
        assert not build_tracklets(**parameters).changed


@pytest.mark.parametrize("schedule", [{"dataset": "faces"}, {"nightly_sources": ["videos"]}])
def test_no_night_is_scheduled_that_could_only_fail(schedule):
    settings = Settings(schedule=schedule)
    assert deployments(settings)[1].schedule(settings) is None


@pytest.mark.parametrize(
    ("wrong", "remedy"), [({"nightly_cron": "2am"}, r"0 2 \* \* \*"), ({"timezone": "Vienna"}, "Europe/Vienna")]
)
def test_a_wrong_schedule_is_explained(wrong, remedy):
    settings = Settings(schedule={"nightly_sources": ["videos"], **wrong})
    with pytest.raises(UsageError, match=f"looks like '{remedy}'"):
        deployments(settings)[1].schedule(settings)


def test_a_run_with_nothing_to_build_says_so(tmp_path):
    assert "Give `sources`" in build_tracklets(str(tmp_path), return_state=True).message


def test_a_port_in_use_is_named(prefect_server, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL")
    port = prefect_server.removesuffix("/api").rpartition(":")[2]
    assert f"Port {port} is in use" in facemill("serve", "--port", port, expect=1)


def test_its_own_server_stopping_mid_run_is_named_and_costs_nothing(serve, tmp_path, videos, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL")
    port, log = free_port(), tmp_path / "serve.log"
    served = serve("--port", port)
    (server,) = [child for child in psutil.Process(served.pid).children() if "server" in child.cmdline()]
    try:
        assert server.environ()["PREFECT_SERVER_ANALYTICS_ENABLED"] == "false"
        assert httpx.get(f"http://127.0.0.1:{port}/ui-settings").json()["api_url"] == "/api"
        with temporary_settings({PREFECT_API_URL: None}), connected(find_server()):
            run_deployment(
                "build-tracklets/default", parameters={"dataset": "faces", "sources": str(videos)}, timeout=0
            )
        wait_until(lambda: "Building 4 videos" in log.read_text())
    finally:
        server.kill()
    assert served.wait(300) == 1
    assert f"The Prefect server at http://127.0.0.1:{port}/api has stopped answering" in log.read_text()
    facemill("build", videos, "--dataset", tmp_path / "faces")
    head = Dataset(tmp_path / "faces").head()
    assert ([source.outcome for source in head.sources().values()], verify(head, 1)) == (["built"] * 4, [])
