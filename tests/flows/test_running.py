import pytest

from facemill.flows.running import facemill_flow, run_settings
from facemill.settings import Settings
from facemill.storage.dataset import Dataset
from tests.flows.jobs import named_jobs
from tests.flows.support import artifacts, task_runs


def test_a_run_has_a_task_per_job_and_publishes_its_report(client, tmp_path):
    state = named_jobs(str(tmp_path), ["a {title}.mp4", "b.mp4"], return_state=True)
    assert state.result().samples == 12
    run_id = state.state_details.flow_run_id
    assert {name: run.state.name for name, run in task_runs(client, run_id, 2).items()} == {
        "a {title}.mp4": "Completed",
        "b.mp4": "Completed",
    }
    published = artifacts(client, run_id)
    assert "| sources built | 2 |" in published["funnel"]
    assert Dataset(tmp_path).head().sha256 in published["manifest-summary"]
    assert published["progress"] == 100


def test_failed_sources_fail_their_tasks_and_the_run_but_the_rest_is_committed(client, tmp_path):
    state = named_jobs(str(tmp_path), ["bad | [x](y).mp4", "crash.mp4", "good.mp4"], return_state=True)
    assert state.is_failed()
    assert state.message.startswith("2 sources failed, the first being bad | [x](y).mp4 (no video). Added 6 samples.")
    tasks = task_runs(client, state.state_details.flow_run_id, 3)
    assert [tasks[name].state.name for name in sorted(tasks)] == ["Failed", "Failed", "Completed"]
    assert "crashed its worker" in tasks["crash.mp4"].state.message
    assert r"| bad \| \[x\](y).mp4 | no video |" in artifacts(client, state.state_details.flow_run_id)["funnel"]
    assert Dataset(tmp_path).head().manifest.samples == 6

    state = named_jobs(str(tmp_path), ["bad | [x](y).mp4", "crash.mp4", "new.mp4"], return_state=True)
    assert state.is_completed(), state.message
    assert artifacts(client, state.state_details.flow_run_id)["funnel"].count("| failed earlier |") == 2


def test_a_bug_stops_the_run(tmp_path):
    with pytest.raises(ZeroDivisionError):
        named_jobs(str(tmp_path), ["bug.mp4"])


def test_a_full_disk_is_named_with_no_traceback(tmp_path, caplog):
    state = named_jobs(str(tmp_path), ["full.mp4"], return_state=True)
    assert state.is_failed()
    assert "No space left on device" in state.message
    assert "Traceback" not in caplog.text


def test_a_run_s_settings_change_only_the_keys_that_they_give(tmp_path, monkeypatch):
    @facemill_flow("echo")
    def echo(settings: Settings | None = None) -> Settings:
        return run_settings(settings)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "facemill.toml").write_text("[video]\nmin_face_px = 48\nmax_samples = 5\n")
    assert echo().video.min_face_px == 48
    video = echo({"video": {"min_face_px": 64}}).video
    assert (video.min_face_px, video.max_samples) == (64, 5)
    for given in (Settings(crops={"kinds": "aligned"}), {"crops": {"kinds": "aligned"}}):
        assert echo(given).model_dump(exclude_unset=True) == {
            "video": {"min_face_px": 48, "max_samples": 5},
            "crops": {"kinds": ("aligned",)},
        }
    assert "did you mean 'min_face_px'" in echo({"video": {"min_face": 1}}, return_state=True).message
