import json
from collections import Counter

import pytest

from facemill.common.errors import UsageError
from facemill.common.progress import Progress
from facemill.pipelines.variants.augment import augment
from facemill.settings import load_settings
from facemill.storage.commit import commit
from facemill.storage.dataset import Dataset
from facemill.storage.shards import read_images
from tests.photos.support import InProcess
from tests.support import commit_staged, facemill, make_dataset, stage_source


def run(dataset, executor=None, **variants):
    settings = load_settings(None, {f"variants.{key}": value for key, value in variants.items()})
    return augment(dataset, settings, settings.variants, executor or InProcess(), Progress())


def variants_in(dataset):
    table = dataset.head().samples()
    pairs = zip(table.to_pylist(), read_images(dataset.store, table), strict=True)
    return {row["key"]: row | {"image": image} for row, image in pairs if row["parent_key"]}


def test_variants_follow_their_parents_and_are_made_once(tmp_path):
    dataset = make_dataset(tmp_path, validation_share=0.5)
    parents = {row["key"]: row for row in dataset.head().samples().to_pylist()}
    assert "Added 72 samples" in facemill("augment", tmp_path, "--low-light", "--low-res", "16,32,48")
    made = variants_in(dataset).values()
    assert Counter(row["variant"] for row in made) == dict.fromkeys(
        ["low_light", "low_res_16", "low_res_32", "low_res_48"], 18
    )
    for row in made:
        parent, used = parents[row["parent_key"]], json.loads(row["details"])["variant"]
        assert all(row[name] == parent[name] for name in ("split", "identity_id", "source_id", "transform", "width"))
        if row["variant"] == "low_light":
            assert row["exposure"] < parent["exposure"]
            assert 4 <= used["stops"] <= 8
        else:
            assert row["variant"] == f"low_res_{used['side_px']}"
    assert not run(dataset, low_light=True, low_res="48,16").changed


def test_a_variant_depends_on_its_parents_key_alone(tmp_path):
    whole, grown = make_dataset(tmp_path / "a", sources=2), make_dataset(tmp_path / "b", sources=1)
    run(whole)
    run(grown)
    commit_staged(grown, [stage_source(grown, f"{1:016x}")])
    assert run(grown).samples == 6
    first, second = ({key: row["image"] for key, row in variants_in(dataset).items()} for dataset in (whole, grown))
    assert first == second
    assert len({row["details"] for row in variants_in(whole).values()}) == 12


def test_another_preset_or_seed_gives_further_variants(tmp_path):
    dataset = make_dataset(tmp_path, sources=1)
    options = [{}, {"curve": {"preset": "B"}}, {"seed": 1}, {"curve": {"gamma": "1.5,3.5"}}]
    assert [run(dataset, model="curve", **option).samples for option in options] == [6, 6, 6, 0]


def test_the_selection_takes_n_people_with_k_pictures_and_stands_as_the_dataset_grows(tmp_path):
    dataset = make_dataset(tmp_path, each=4)
    commit_staged(dataset, [stage_source(dataset, "f" * 16, people=9, each=2)])
    run(dataset, people=4, images_each=3)
    assert list(Counter(row["identity_id"] for row in variants_in(dataset).values()).values()) == [3] * 4
    commit_staged(dataset, [stage_source(dataset, "e" * 16, people=20)])
    assert run(dataset, people=4, images_each=3).samples == 0
    assert run(dataset, people=9, images_each=4).notes == ["Only 6 people have 4 or more pictures."]


def test_work_that_a_killed_run_left_is_not_done_again(tmp_path):
    class Killed(InProcess):
        def map(self, orders, progress):
            for result in super().map(orders, progress):
                raise KeyboardInterrupt(result)
            yield from ()

    dataset = make_dataset(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        run(dataset, Killed())
    assert run(dataset, Killed()).samples == len(variants_in(dataset)) == 18


def test_parents_that_move_to_another_shard_meanwhile_are_found(tmp_path):
    class Overtaken(InProcess):
        def map(self, orders, progress):
            for order in orders:
                old = dataset.head().manifest.shards[0]
                commit(dataset, "erase", lambda draft: draft.rewrite([f"{0:016x}"], lambda rows: rows.slice(0, 0)))
                dataset.store.delete([old.tar.path, old.table.path])
                yield from super().map([order], progress)

    dataset = make_dataset(tmp_path)
    assert run(dataset, Overtaken()).samples == 12


def test_what_cannot_be_done_is_said(tmp_path):
    with pytest.raises(UsageError, match="no dataset"):
        run(Dataset(tmp_path))
    report = run(make_dataset(tmp_path), low_res=112)
    assert report.samples == 0
    assert "low_res_112" in report.notes[0]
