from datetime import timedelta

import pytest

from facemill.common.errors import DamagedError, FacemillError
from facemill.storage.staging import waiting
from facemill.storage.steward import gc
from facemill.storage.steward.approvals import approve
from facemill.storage.steward.settings import StewardSettings
from facemill.storage.steward.uses import record_use
from facemill.storage.verify import verify
from tests.steward.support import A, B, add, leave_unsealed, stage

NEWEST = StewardSettings(keep_last=1)


def test_kept_snapshots_stay_whole_and_the_rest_say_why_they_do_not_open(dataset):
    snapshots = [add(dataset, f"{number:016x}") for number in range(6)]
    approve(snapshots[0], "kim")
    approve(snapshots[1], "kim")
    record_use(snapshots[2], "training", "/runs/one")
    before = dataset.store.sizes("")
    preview = gc.collect(dataset, NEWEST, dry_run=True)
    assert dataset.store.sizes("") == before

    assert gc.collect(dataset, NEWEST) == preview
    assert preview.kept == [1, 2, 3, 6]
    assert preview.size_bytes == sum(before.values()) - sum(dataset.store.sizes("").values()) > 0
    assert [verify(dataset.snapshot(number), 1) for number in preview.kept] == [[]] * 4
    with pytest.raises(FacemillError, match="can no longer be opened"):
        dataset.snapshot(4)
    assert gc.collect(dataset, StewardSettings(keep_approved=False)).kept == [2, 6]
    assert dataset.numbers() == [1, 2, 3, 4, 5, 6]


def test_staged_work_goes_only_once_it_has_lain_for_a_day(dataset, monkeypatch):
    add(dataset, A)
    stage(dataset, B)
    leave_unsealed(dataset, "killed")
    assert gc.collect(dataset, NEWEST).files == 0
    leave_unsealed(dataset, "running")
    monkeypatch.setattr(gc, "ABANDONED_AFTER", timedelta(microseconds=1))
    assert gc.collect(dataset, NEWEST).files == 5
    assert [path for path in dataset.store.sizes("staging") if "killed" in path] == []
    assert waiting(dataset) == []


def test_nothing_is_freed_from_a_damaged_dataset(dataset):
    add(dataset, A)
    dataset.store.delete([add(dataset, B).manifest.shards[0].tar.path])
    with pytest.raises(DamagedError, match="Nothing was freed"):
        gc.collect(dataset, NEWEST)
    assert verify(dataset.snapshot(1), 1) == []
