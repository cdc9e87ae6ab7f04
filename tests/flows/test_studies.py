from facemill.flows.catalogue import all_deployments
from facemill.flows.train import train_msida, train_spectral_study
from facemill.settings import Settings, load_settings
from tests.evaluation.support import write_model
from tests.flows.support import artifacts, task_runs
from tests.studies.support import TINY, make_captures, write_timm_weights
from tests.support import make_dataset


def test_each_study_is_deployed_on_the_gpu_pool():
    pools = {deployment.full_name: deployment.pool for deployment in all_deployments(Settings())}
    assert pools["train-msida/default"] == pools["train-spectral-study/default"] == "gpu"


def test_the_cells_of_the_grid_are_tasks(client, tmp_path):
    grid = {"backbones": TINY, "modes": "frozen", "optimizers": "adam", "crops": "wide", "poses": "all"}
    given = {"study": {"spectral": grid, "weights": str(write_timm_weights(tmp_path))}, "train.preset": "small"}
    dataset = make_captures(tmp_path / "data", people=3)
    state = train_spectral_study(dataset, str(tmp_path / "run"), None, load_settings(None, given), return_state=True)
    assert state.is_completed(), state.message
    tasks = task_runs(client, run_id := state.state_details.flow_run_id, 2)
    assert sorted(name.split("_wide_")[1] for name in tasks) == ["infrared_all_frozen_adam", "visible_all_frozen_adam"]
    assert "Accuracy by lighting" in artifacts(client, run_id)["study-tables"]


def test_msida_publishes_its_table(client, tmp_path):
    own = {"backbone": str(write_model(tmp_path / "patterns.onnx")), "pairs": 200, "resolutions": 16}
    dataset = make_dataset(tmp_path / "data", 4, validation_share=0).location
    state = train_msida(dataset, str(tmp_path / "run"), 1, load_settings(None, {"study.msida": own}), return_state=True)
    assert state.is_completed(), state.message
    published = artifacts(client, state.state_details.flow_run_id)
    assert "| 16 px |" in published["study-tables"] and "msida accuracy 16px" in published["training-metrics"]
