import pyarrow.parquet as pq

from facemill.flows import captures, photos, variants
from facemill.settings import Settings
from facemill.storage.dataset import Dataset
from tests.api.project import example, write_project
from tests.capture.support import plain_folder
from tests.flows.support import artifacts, finished
from tests.photos.support import DLIB_MODELS, photo_folder


def test_photos_are_imported_and_then_varied(tmp_path):
    dataset, folder = str(tmp_path / "dataset"), photo_folder(tmp_path / "in", {"a": [1, 2], "b": [3]})
    assert photos.import_photos(dataset, str(folder)).samples == 3
    again = photos.import_photos(dataset, str(folder), rebuild=True)
    assert (again.samples, again.removed) == (3, 3)
    settings = Settings.model_validate({"variants": {"low_light": True, "low_res": [16]}})
    one_each = Settings(variants=settings.variants, selection={"max_per_person": 1})
    assert variants.synthesize_variants(dataset, one_each).samples == 4
    assert variants.synthesize_variants(dataset, settings).samples == 2


def test_a_subject_without_consent_fails_the_ingest_but_the_rest_is_committed(client, tmp_path, monkeypatch):
    monkeypatch.setenv("FACEMILL_MODELS", DLIB_MODELS)
    folder = plain_folder(tmp_path / "in", "1.jpg,a,IR,up,form,research,2999-01-31", "2.jpg,b,IR,up,,,")
    state = captures.ingest_captures(str(tmp_path / "dataset"), str(folder), return_state=True)
    run = finished(client, state.state_details.flow_run_id)
    assert run.state.is_failed()
    assert "valid consent: 1" in run.state.message
    assert "| infrared | 1 | 1 | 0 |" in artifacts(client, run.id)["captures-by-spectrum"]
    assert Dataset(tmp_path / "dataset").head().manifest.samples == 4


def test_the_ingest_is_scheduled_once_it_has_an_inbox():
    settings = Settings.model_validate({"capture": {"inbox": "/inbox"}, "schedule": {"dataset": "/dataset"}})
    assert captures.deployments(settings)[0].schedule(settings).cron == "0 2 * * *"
    assert captures.deployments(Settings())[0].schedule(Settings()) is None


def test_the_example_of_a_user_s_own_flow(client, tmp_path):
    photo_folder(tmp_path / "in", {"a": [1, 2], "b": [3]})
    example("own_flow.py", "in", "faces", "out", cwd=write_project(tmp_path))
    assert pq.read_table(list((tmp_path / "out").glob("**/train*.parquet"))).num_rows == 6
