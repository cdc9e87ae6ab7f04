import subprocess
from pathlib import Path

import pytest

from facemill.common.errors import UsageError
from facemill.flows import pools
from facemill.flows.catalogue import all_deployments
from facemill.settings import Settings
from facemill.storage.dataset import Dataset
from tests.flows.support import PREFECT, finished
from tests.support import facemill


def test_prefect_deploy_puts_every_deployment_on_its_pool(client, tmp_path, videos, request):
    request.addfinalizer(lambda: [client.delete_deployment(found.id) for found in client.read_deployments()])
    (tmp_path / "facemill.toml").write_text("[video]\nmax_samples = 1\n[schedule]\ndataset = 'faces'\n")
    facemill("deploy", cwd=tmp_path)
    settings = Settings(schedule={"dataset": "faces"})
    for defined in all_deployments(settings):
        deployed = client.read_deployment_by_name(defined.full_name)
        assert deployed.work_pool_name == f"facemill-{defined.pool}"
        assert len(deployed.schedules) == bool(defined.schedule(settings))
        assert len(client.read_resource_related_automations(f"prefect.deployment.{deployed.id}")) == len(
            defined.triggers
        )

    # The worker is elsewhere, with no settings file of its own.
    (elsewhere := tmp_path / "worker").mkdir()
    build = client.read_deployment_by_name("build-tracklets/default")
    run = client.create_flow_run_from_deployment(build.id, parameters={"dataset": "mine", "sources": [str(videos)]})
    subprocess.run([*PREFECT, "worker", "start", "--pool=facemill-cpu", "--run-once"], cwd=elsewhere, check=True)
    assert finished(client, run.id).state.is_completed()
    assert Dataset(elsewhere / "mine").head().manifest.samples == 4


def test_another_project_s_file_is_not_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("prefect.yaml").write_text("name: mine\n")
    with pytest.raises(UsageError, match="not facemill's own"):
        pools.deploy([], Settings())
    assert Path("prefect.yaml").read_text() == "name: mine\n"


def test_the_repository_s_prefect_yaml_is_current():
    """`python -m tests.flows.test_pools` writes it again."""
    assert (Path(__file__).parents[2] / "prefect.yaml").read_text() == default_project()


def default_project():
    return pools.project_text(all_deployments(Settings()), Settings())


if __name__ == "__main__":
    Path("prefect.yaml").write_text(default_project())
