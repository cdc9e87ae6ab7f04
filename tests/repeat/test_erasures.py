"""An erasure takes exactly the right faces, and their names."""

import pytest

from facemill.common.errors import UsageError
from facemill.storage.commit import commit
from facemill.storage.steward.apply import record_licence
from facemill.storage.steward.approvals import approve
from facemill.storage.steward.plan import plan_erasure
from tests.repeat.support import Cancelled, id_of
from tests.steward.support import erase_now, traces

A, B, C, ALL = map(id_of, (b"a", b"b", b"c", b"abc"))


@pytest.fixture
def compiled(studio):
    for content in ("a", "b", "c", "abc"):
        studio.film(f"{content}.mp4", content.encode())
    studio.build()
    return studio


def test_a_compilation_loses_only_the_stretch_and_no_chain_is_followed(compiled):
    compiled.augment()
    (note,) = plan_erasure(compiled.dataset, sources=[A]).notes
    assert "abc.mp4 was not named and is not a whole copy: 33%" in note
    (receipt,) = erase_now(compiled.dataset, sources=[A])
    assert (receipt.sources, receipt.trimmed, receipt.samples) == ([A], [ALL], 8)
    compiled.film("cab.mp4", b"cabd")
    compiled.film("again.mp4", b"aa")
    compiled.build(rebuild=True)
    assert compiled.counts() == {B: 4, C: 4, ALL: 8, id_of(b"cabd"): 6}
    assert not any(label.endswith("-a") for label in compiled.dataset.head().samples()["identity_id"].to_pylist())


def test_erasing_a_person_from_a_compilation_takes_only_their_clip_along(compiled):
    erase_now(compiled.dataset, people=[f"{ALL}-b"])
    assert compiled.counts() == {A: 2, C: 2, ALL: 4}


def test_a_compilation_from_format_1_goes_whole_and_says_so_first(compiled):
    commit(compiled.dataset, "build", lambda draft: draft.set_fields({ALL: {"fingerprint_times": b""}}))
    assert "It goes whole" in plan_erasure(compiled.dataset, sources=[A]).notes[0]
    erase_now(compiled.dataset, sources=[A])
    assert compiled.counts() == {B: 2, C: 2}


def test_a_path_means_its_content(studio):
    first, second = studio.film("1.mp4", b"a"), studio.film("2.mp4", b"b")
    studio.build()
    first.write_bytes(b"b")
    second.write_bytes(b"a")
    with pytest.raises(UsageError, match=f"(?s)--source {B} .*--source {A} "):
        erase_now(studio.dataset, sources=[str(first)])
    studio.build()
    assert studio.dataset.head().sources()[B].origin == str(first)
    assert erase_now(studio.dataset, sources=[str(first)])[0].sources == [B]
    assert erase_now(studio.dataset, sources=[str(second.rename(studio.videos / "3.mp4"))])[0].sources == [A]


def test_faces_that_are_only_staged_can_be_erased(studio):
    video = studio.film("a.mp4", b"a")
    studio.film("b.mp4", b"b")
    studio.photograph("Ann/1.png")
    for run in (studio.build, studio.import_):
        with pytest.raises(KeyboardInterrupt):
            run(executor=Cancelled(), photos__aligned=True)
    (receipt,) = erase_now(studio.dataset, sources=[str(video)], people=["Ann"])
    assert receipt.samples == 3
    assert traces(studio.dataset, names=["a.mp4", "/Ann/"]) == []
    studio.build()
    studio.import_(photos__aligned=True)
    assert studio.counts() == {B: 2}


def test_a_name_goes_from_licences_and_notes_and_other_terms_stay(studio):
    studio.film("Ann Lee interview.mp4", b"a")
    studio.film("Bo Ray interview.mp4", b"b")
    studio.film("own footage.mp4", b"c")
    studio.build(video__licence="own footage")
    record_licence(studio.dataset, "Form of A. Lee-Smith", [A], "kim")
    record_licence(studio.dataset, "Releases signed by Ann Lee and Bo Ray", [A, B], "kim")
    record_licence(studio.dataset, "own footage", [C], "kim")
    approve(studio.dataset.head(), "kim", "Ann Lee agreed, and so did Bo Ray")
    erase_now(studio.dataset, "Lee wrote to us", sources=[A])
    assert traces(studio.dataset, names=["Ann Lee", "Lee-Smith", "Lee wrote"]) == []
    assert traces(studio.dataset, names=["so did Bo Ray"]) != []
    licences = {id_: source.licence for id_, source in studio.dataset.head().sources([B, C]).items()}
    assert licences == {B: "Releases signed by [erased] and Bo Ray", C: "own footage"}
