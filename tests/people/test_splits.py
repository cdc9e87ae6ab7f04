import json
import random
from collections import defaultdict

import pytest

from facemill.storage.steward.apply import decide_now
from facemill.storage.steward.approvals import ChecksFailedError, approve
from facemill.storage.steward.checks import run_checks
from tests.people.support import add, face, labels, like, splits

ANN, HELD_OUT, TRAIN = face("Ann"), {"validation_share": 1}, {"validation_share": 0}


def test_a_new_video_follows_the_person_whom_it_is_of(dataset):
    add(dataset, "a", "Ann", settings=HELD_OUT)
    add(dataset, "b", "Ann", "Bo", settings=TRAIN)
    assert splits(dataset) == {"a": ["validation"], "b": ["validation"] * 2}


def test_a_held_out_person_who_probably_appears_in_train_moves_alone(dataset):
    add(dataset, "a", ANN, "Bo", settings=HELD_OUT)
    add(dataset, "b", "Cy", settings=TRAIN)
    add(dataset, "c", "Cy", face("Di"))
    add(dataset, "d", like(ANN + face("Di"), 0.0, "d") * 0.7 + 0.5 * (ANN + face("Di")))
    assert (splits(dataset)["a"], splits(dataset)["d"]) == (["train", "validation"], ["train"])


@pytest.mark.parametrize("searched", [True, False])
def test_a_presenter_goes_to_train_without_the_guests(dataset, searched):
    for name in "abcd":
        add(dataset, name, "Host", f"guest {name}", group=name * searched, settings=HELD_OUT)
    assert list(splits(dataset).values()) == [["train", "validation"]] * 4


def test_a_fragment_goes_with_whomever_it_is_most_like(dataset):
    add(dataset, "a", "Ann", settings=HELD_OUT)
    add(dataset, "b", "Ann", like(ANN, 0.2, "fragment"), placed=False, split="train")
    assert splits(dataset)["b"] == ["validation"] * 2


@pytest.mark.parametrize(("action", "after"), [("merge", "train"), ("distinct", "test")])
def test_a_given_split_stays_and_approval_waits_for_a_steward(dataset, action, after):
    for name, split in (("a", "train"), ("b", "test")):
        add(dataset, name, "Ann", kind="photo", split=split, details=json.dumps({"labels": {"split": split}}))
    assert splits(dataset)["b"] == ["test"]
    with pytest.raises(ChecksFailedError, match="a-p0 in train and b-p0 in test are one person"):
        approve(dataset.head(), "kim")
    decide_now(dataset, [(action, ["a-p0", "b-p0"])], "kim")
    assert splits(dataset)["b"] == [after]
    assert all(check.passed for check in run_checks(dataset.head()))


@pytest.mark.parametrize("seed", range(2))
def test_nobody_is_in_two_splits_and_nobody_leaves_train(dataset, seed):
    rng, cast, trained = random.Random(seed), {}, set()
    for number in range(1, 25):
        cast[name := f"{number:x}f"] = [f"person {n}" for n in rng.sample(range(20), rng.randint(1, 3))]
        shares = {"validation_share": 0.3, "test_share": 0.3}
        add(dataset, name, *cast[name], group=rng.choice(["", "", "x", "y", "z"]), settings=shares)
        seen, found = defaultdict(set), (labels(dataset), splits(dataset))
        for source, people in cast.items():
            for person, *state in zip(people, found[0][source], found[1][source], strict=True):
                seen[person].add(tuple(state))
        assert all(len(states) == 1 for states in seen.values())
        assert len({label for ((label, _),) in seen.values()}) == len(seen)
        now = {person for person, ((_, split),) in seen.items() if split == "train"}
        assert trained <= (trained := now)
