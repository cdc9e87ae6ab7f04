"""Stewards' decisions against the real build and import."""

import pytest

import facemill
from facemill.storage.commit import commit
from facemill.storage.steward.apply import apply_decisions
from facemill.storage.steward.decisions import Decision, append
from tests.repeat.support import id_of
from tests.steward.support import column, correct


def test_a_corrected_video_is_built_again_and_a_rejected_one_is_not(studio):
    studio.film("one.mp4", b"ab")
    other = studio.film("other.mp4", b"c")
    studio.build()
    facemill.reject(studio.dataset.location, person=f"{id_of(b'ab')}-a", source=other)
    report = studio.build(crops__kinds="aligned,wide", video__min_face_px=48)
    assert (studio.counts(), report.outcomes) == ({id_of(b"ab"): 6}, {"built": 1})
    facemill.restore(studio.dataset.location, person=f"{id_of(b'ab')}-a", source=other)
    assert studio.counts() == {id_of(b"ab"): 12, id_of(b"c"): 2}


def test_a_reverted_source_is_built_again_when_it_is_named(studio):
    for content in (b"a", b"b"):
        studio.build(studio.film(f"{content.decode()}.mp4", content))
    facemill.revert(studio.dataset.location, to=1)
    assert len(studio.counts()) == 1
    studio.build()
    assert len(studio.counts()) == 2


def test_photos_keep_their_corrections_through_a_new_import(studio):
    studio.photograph("ann/1.png", "ann/2.png", "ann/3.png", "bob/4.png", "rob/5.png")
    studio.import_(photos__aligned=True)
    first, location = studio.people(), studio.dataset.location
    source = id_of((studio.photos / "ann/2.png").read_bytes())
    correct(studio.dataset, "split", f"{source}-t0")
    correct(studio.dataset, "merge", first[4][1], first[5][1])
    facemill.reject(location, source=studio.photos / "ann/3.png")
    facemill.reject(location, tracklet=f"{id_of((studio.photos / 'bob/4.png').read_bytes())}-t0")
    labels = {number: row[1] for number, row in studio.people().items()}
    assert studio.import_(crops__jpeg_quality=70).outcomes == {"built": 4}
    assert {number: row[1] for number, row in studio.people().items()} == labels
    facemill.restore(location, decision=[1, 3, 5, 7])
    assert {n: row[:2] for n, row in studio.people().items()} == {n: row[:2] for n, row in first.items()}


def test_new_shares_point_to_resplit(studio):
    studio.build(studio.film("one.mp4", b"a"))
    assert studio.build().notes == []
    assert "facemill resplit" in studio.build(dataset__test_share=0.2).notes[0]


@pytest.mark.parametrize("is_freed", [False, True])
def test_the_corrections_of_format_1_are_recovered_while_their_snapshot_is_whole(studio, is_freed):
    """Its decisions have ids alone, and it pinned what it corrected."""
    studio.build(studio.film("one.mp4", b"abc"))
    dataset, id_ = studio.dataset, id_of(b"abc")
    facts = {"action": "reject_tracklet", "who": "kim", "recipes": {id_: dataset.head().sources()[id_].recipe}}

    def as_format_1(draft):
        draft.rewrite([id_], lambda rows: rows.slice(2))
        draft.set_fields({id_: {"pinned": True}})
        draft.correct(draft.base.manifest.corrections.model_copy(update={"applied": 1}))

    append(dataset, Decision(**facts, targets=[f"{id_}-t0"], snapshot=1))
    commit(dataset, "review", as_format_1)
    append(dataset, Decision(**facts, targets=[f"{id_}-t1"], snapshot=2))
    if is_freed:
        facemill.gc(dataset.location, keep_last=1, config=False)
    report = studio.build(crops__kinds="aligned,wide")
    assert ("left as they are" in " ".join(report.notes)) == dataset.head().sources()[id_].pinned == is_freed
    apply_decisions(dataset, "kim")
    assert list(column(dataset, "tracklet_id").values()) == [f"{id_}-t2"] * (2 if is_freed else 4)
