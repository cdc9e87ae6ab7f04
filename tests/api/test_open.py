import base64
import io
import re
from datetime import timedelta

import numpy as np
import pytest
from PIL import Image

import facemill
from facemill.pipelines.faces.crops import decode_jpeg
from facemill.storage import consent, purposes
from facemill.storage.commit import commit
from facemill.storage.dataset import Dataset
from tests.support import commit_staged, contents, make_dataset, stage_source

A, B = "a" * 16, "b" * 16


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("open") / "<b>faces")


@pytest.fixture(scope="module")
def data(stored):
    return facemill.open(stored.location)


def test_samples_sources_and_pictures(stored, data):
    everything = data.samples()
    assert (len(everything), len(data.sources()), data.snapshot) == (18, 3, 1)
    late = data.samples(where="time_s >= 1 AND identity_id LIKE '%-p1'")
    assert late.schema == everything.schema
    assert late.to_pylist() == [r for r in everything.to_pylist() if r["time_s"] >= 1 and r["identity_id"][-1] == "1"]
    assert data.samples("false", ["key"]).shape == (0, 1)
    assert data.samples(columns=["time_s"]).shape == (18, 1)
    assert len(data.samples("row_number() OVER (PARTITION BY identity_id ORDER BY key) <= 2")) == 12
    assert len(data.samples("time_s = (SELECT max(time_s) FROM samples) -- the last")) == 6
    assert len(data.sources(f"source_id = '{0:016x}'")) == 1
    image = data.image(late["key"][0])
    assert (image.shape, image.dtype) == ((112, 112, 3), np.uint8)
    assert np.abs(image - decode_jpeg(contents(stored)[late["key"][0].as_py()][1])[..., ::-1].astype(int)).max() <= 2


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("abs(yaw) < 30", "no column 'yaw'; did you mean 'yaw_deg'"),
        ("sharpnes > 1", "did you mean 'sharpness'"),
        ('split = "train"', "single quotes"),
        ("yaw_deg <", "syntax error"),
        ("yaw_deg", "not a condition"),
        ("key > 3", "cannot be used"),
        ("true; SELECT 1", "cannot be used"),
        ("true, false", "cannot be used"),
    ],
)
def test_a_wrong_condition_is_explained(data, where, words):
    with pytest.raises(facemill.UsageError, match=words):
        data.samples(where)


def test_a_condition_reads_no_file(data, tmp_path):
    (tmp_path / "notes.csv").write_text("key\nsecret\n")
    with pytest.raises(facemill.UsageError, match="disabled"):
        data.samples(f"key IN (SELECT key FROM read_csv('{tmp_path}/notes.csv'))")


def test_what_is_not_there_is_named(data, tmp_path):
    with pytest.raises(facemill.UsageError, match="no sample with the key 'x'"):
        data.image("x")
    with pytest.raises(facemill.UsageError, match="did you mean 'pose'"):
        data.samples(columns=["poze"])
    with pytest.raises(facemill.UsageError, match="no snapshot 7"):
        facemill.open(data.location, snapshot=7)
    with pytest.raises(facemill.NoDatasetError):
        facemill.open(tmp_path)


def test_a_notebook_shows_a_row_for_each_person(data):
    page = data._repr_html_()
    assert "&lt;b&gt;faces: 18 samples of 6 people" in page
    sheet = Image.open(io.BytesIO(base64.b64decode(re.search('base64,(.*)"', page)[1])))
    assert sheet.height == 6 * 112
    corner = np.array(sheet)[:112, -112:].astype(int)
    assert np.abs(corner - data.image(data.samples()["key"][2])).mean() < 5
    assert data.contact_sheet("false").height == 112


@pytest.mark.parametrize("ending", ["expiry", "withdrawal", "erasure"])
def test_an_open_dataset_gives_no_face_that_may_no_longer_be_used(tmp_path, monkeypatch, ending):
    dataset, last_day = Dataset(tmp_path), purposes.today()
    signed = stage_source(dataset, A, consent_reference="form", consent_expires=last_day)
    commit_staged(dataset, [signed, stage_source(dataset, B)])
    data = facemill.open(tmp_path)
    key = data.samples(f"source_id = '{A}'")["key"][0].as_py()
    assert data.image(key).any()

    if ending == "expiry":
        for module in (consent, purposes):
            monkeypatch.setattr(module, "today", lambda: last_day + timedelta(1))
    elif ending == "withdrawal":
        commit(dataset, "capture ingest", lambda draft: draft.set_fields({A: {"consent_withdrawn": True}}))
    else:
        assert not facemill.erase(tmp_path, source=A, dry_run=True).receipts and data.image(key).any()
        assert facemill.erase(tmp_path, source=A).receipts[0].samples == 6
    with pytest.raises(facemill.UsageError, match="may not be used"):
        data.image(key)
    if ending == "erasure":
        with pytest.raises(facemill.FacemillError, match="can no longer be opened"):
            data.samples()
        data = facemill.open(tmp_path)
    assert set(data.samples()["source_id"].to_pylist()) == {B}
    assert "6 samples of 2 people" in data._repr_html_()
