import pytest

from facemill.flows.crawl import crawl_interviews
from facemill.settings import Settings
from facemill.storage.dataset import Dataset
from tests.crawl.site import serving
from tests.flows.support import artifacts, task_runs
from tests.flows.test_dask import cluster  # noqa: F401
from tests.s3 import bucket, s3_server  # noqa: F401


@pytest.fixture
def site():
    with serving() as site:
        yield site


def test_the_flow_previews_builds_and_fails_for_a_failed_video(site, client, tmp_path):
    for name in "abc":
        site.video(name, "Ada Byron interview")
    (names := tmp_path / "names.txt").write_text("Ada Byron\n")
    dataset = Dataset(tmp_path / "data")
    # The budget has room for one video at a time, so the executor is drained and used again.
    settings = Settings(crawl=site.settings | {"disk_budget_gb": 40e-6})

    state = crawl_interviews(dataset.location, str(names), dry_run=True, settings=settings, return_state=True)
    assert state.is_completed()
    assert artifacts(client, state.state_details.flow_run_id)["crawl-plan"].count("/watch/") == 3
    assert site.asked("media") == []

    site.faults["/record/c"] = [503] * 4
    state = crawl_interviews(dataset.location, str(names), settings=settings, return_state=True)
    assert state.is_failed() and "HTTP 503" in state.message
    assert len(task_runs(client, state.state_details.flow_run_id, 2)) == 2
    assert "Byron" not in str(artifacts(client, state.state_details.flow_run_id))
    assert sorted(source.outcome for source in dataset.head().sources().values()) == ["empty", "empty", "failed"]


def test_downloads_reach_dask_workers_through_the_bucket(site, cluster, bucket):  # noqa: F811
    urls, schedule = [site.video(name) for name in "abc"], {"dask_address": cluster.scheduler.address}
    settings = Settings(crawl=site.settings | {"disk_budget_gb": 60e-6}, schedule=schedule)
    assert crawl_interviews(bucket, urls=urls, settings=settings).outcomes == {"empty": 3}
    assert Dataset(bucket).store.sizes("downloads") == {}
