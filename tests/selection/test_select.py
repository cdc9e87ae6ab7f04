import random
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow.parquet as pq
import pytest

import facemill
from facemill.common.errors import UsageError
from facemill.storage.dataset import Dataset
from facemill.storage.records import Provenance
from facemill.storage.selection.select import select
from facemill.storage.selection.settings import SelectionSettings
from facemill.storage.selection.variety import NEAR_COPY_BITS, Looks, most_varied, without_near_copies
from facemill.storage.staging import Stage
from tests.export.support import mixed_dataset, stage_subject
from tests.steward.support import A, B, add, add_still, faces
from tests.support import commit_staged, make_dataset


def keys(dataset, **parts):
    return set(select(dataset.snapshot(), SelectionSettings(**parts)).samples(["key"])["key"].to_pylist())


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    """Six faces in two crops, each with a dark variant whose measurements differ. Only the wide crops are padded."""
    dataset = Dataset(tmp_path_factory.mktemp("varied"))
    samples = faces(A, crops=("wide", "aligned"))
    samples = [replace(s, exposure=s.time_s / 2, padded_share=float(s.crop == "wide")) for s in samples]
    add(dataset, A, samples)
    dark = [replace(s, key=f"{s.key}-dark", parent_key=s.key, variant="dark", exposure=0.1) for s in samples]
    stage = Stage(dataset, "variants", Provenance(operation="augment"))
    commit_staged(dataset, [stage.finish([], stage.keep(dark))])
    return dataset


def test_crops_and_variants_follow_their_face(varied):
    every = keys(varied)
    assert len(every) == 24 and keys(varied, where="padded_share = 0") == every
    assert keys(varied, where="exposure = 0.5") == {key for key in every if "-1-" in key}
    assert len(keys(varied, where="row_number() OVER (PARTITION BY identity_id ORDER BY key DESC) = 1")) == 8
    assert keys(varied, min_per_person=3) == {key for key in every if "-t2-" not in key}
    assert len(keys(varied, min_per_person=2)) == 24 and not keys(varied, min_per_person=5)


def test_a_condition_may_choose_among_the_samples_of_a_face(varied):
    every, wide = keys(varied), f"{A}-t0-1-wide"
    assert keys(varied, where="crop = 'wide' AND exposure = 0.5") == {key for key in every if "-1-wide" in key}
    assert keys(varied, where="VARIANT = 'dark'") == {key for key in every if key.endswith("-dark")}
    assert keys(varied, where=f"key = '{wide}'") == {wide, f"{wide}-dark"}
    assert keys(varied, where=f"key = '{wide}-dark'") == {f"{wide}-dark"}
    assert keys(varied, where=f"key != '{wide}'") == every - {wide, f"{wide}-dark"}
    assert keys(varied, where="pose != 'variant' AND exposure = 0.5") == keys(varied, where="exposure = 0.5")
    assert keys(varied, where="random() < 0.5") == keys(varied, where="random() < 0.5")


@pytest.mark.parametrize(
    ("where", "message"),
    [("yaw < 30", "did you mean 'yaw_deg'"), ("sharpnes > 1", "'sharpness'"), ("face_px", "not a condition")],
)
def test_a_wrong_condition_is_explained(varied, where, message):
    with pytest.raises(UsageError, match=message):
        keys(varied, where=where)


def test_main_subjects_and_what_each_part_removed(tmp_path):
    dataset = Dataset(tmp_path)
    add(dataset, A)
    add_still(dataset, B, "Ann", "ann")
    report = select(dataset.snapshot(), SelectionSettings(min_per_person=3, main_subject=True)).report
    assert report.lines() == [
        "--main-subject removed 2 samples and 1 person.",
        "--min-per-person 3 removed 2 samples and 1 person.",
        "The selection holds 4 samples of 1 person.",
    ]


def test_near_copies_go_but_another_spectrum_stays(tmp_path):
    data = facemill.open(mixed_dataset(tmp_path).location)
    rows = data.samples(distinct=True).to_pylist()
    leads = [(r["identity_id"], r["spectrum"]) for r in rows if (r["crop"], r["variant"]) == ("aligned", "original")]
    assert sorted(leads) == sorted({(row["identity_id"], row["spectrum"]) for row in data.samples().to_pylist()})
    assert len(rows) == 12 + 3 * 5
    two = data.samples("split = 'test'", max_per_person=2)
    assert len(two) == 3 * 5 and set(two["spectrum"].to_pylist()) == {"visible", "infrared"}


def test_samples_with_no_stored_hash_or_subject_are_selected_alike(tmp_path):
    dataset = make_dataset(tmp_path, each=5)
    asked = [{"distinct": True}, {"max_per_person": 2}, {"main_subject": True}]
    expected, manifest = [keys(dataset, **parts) for parts in asked], dataset.snapshot().manifest
    for file, column in ((manifest.shards[0].table, "phash"), (manifest.ledger[0], "main_subject")):
        pq.write_table(pq.read_table(tmp_path / file.path).drop_columns(column), tmp_path / file.path)
    assert [keys(dataset, **parts) for parts in asked] == expected
    assert list(map(len, expected)) == [6, 12, 15]


def test_faces_without_consent_do_not_count(tmp_path):
    dataset = Dataset(tmp_path)
    commit_staged(dataset, [stage_subject(dataset, 0, consent_expires=date(2020, 1, 1)), stage_subject(dataset, 1)])
    assert len(facemill.open(tmp_path).samples("count(*) OVER () = 6")) == 15


def test_blocks_agree_with_one_person_at_a_time():
    rng = random.Random(0)
    groups = np.array([int(rng.expovariate(0.2)) for _ in range(600)])
    hashes = np.array([rng.getrandbits(24) for _ in groups], np.uint64)
    yaw, weights = (np.array([rng.uniform(1, 9) for _ in groups], np.float32) for _ in range(2))

    def bits(first, second):
        return int(hashes[first] ^ hashes[second]).bit_count()

    distinct, varied = [], []
    for members in (np.flatnonzero(groups == group).tolist() for group in set(groups)):
        kept, taken = [], members[:1]
        for face in members:
            kept += [face] * all(bits(face, other) > NEAR_COPY_BITS for other in kept)
        while len(taken) < min(4, len(members)):
            far = {f: weights[f] * min(bits(f, t) + abs(yaw[f] - yaw[t]) for t in taken) for f in members}
            taken.append(max(far, key=far.get))
        distinct, varied = distinct + kept, varied + taken
    assert np.flatnonzero(without_near_copies(groups, hashes)).tolist() == sorted(distinct)
    assert np.flatnonzero(most_varied(groups, Looks(hashes, [yaw], [], weights), 4)).tolist() == sorted(varied)
    same = np.zeros(5, np.uint64)
    assert most_varied(np.zeros(5, int), Looks(same, [], [], weights), 3).sum() == 3
