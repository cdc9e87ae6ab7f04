import pytest

from facemill.common.errors import UsageError
from facemill.review.report import write_report
from facemill.storage.steward.approvals import approve
from facemill.storage.steward.decisions import decide
from facemill.storage.steward.uses import uses
from tests.export.support import NAME
from tests.review.support import amend_sources
from tests.support import commit_staged, facemill, stage_source


def test_a_report_has_no_face_name_or_outside_address_unless_asked(dataset, tmp_path):
    commit_staged(dataset, [stage_source(dataset, "f" * 16, origin=f"/unlicensed/{NAME}.mp4")])
    facemill("report", dataset.location, cwd=tmp_path)
    page = (tmp_path / "report.html").read_text()
    manifest = dataset.snapshot().manifest
    for fact in (
        dataset.snapshot().sha256,
        manifest.shards[0].tar.sha256,
        "CC BY 4.0",
        "No licence or consent",
        "<svg",
    ):
        assert fact in page
    for secret in ("Zelda", "<img", "<script", "<link", "://", dataset.location):
        assert secret not in page
    assert uses(dataset) == []


def test_faces_and_names_are_recorded_for_erasure_receipts(dataset, tmp_path):
    write_report(dataset.snapshot(), tmp_path / "report.html", faces=True)
    assert (tmp_path / "report.html").read_text().count("data:image/jpeg;base64,/9j/") == 54
    assert [use.where for use in uses(dataset)] == [str(tmp_path / "report.html")]
    write_report(dataset.snapshot(), tmp_path / "report.html", names=True)
    assert f"{NAME} on &lt;b&gt;everything" in (tmp_path / "report.html").read_text()


def test_a_file_that_is_no_report_is_left_alone(dataset, tmp_path):
    (tmp_path / "notes.html").write_text("mine")
    with pytest.raises(UsageError, match="is not a report"):
        write_report(dataset.snapshot(), tmp_path / "notes.html")
    assert (tmp_path / "notes.html").read_text() == "mine"


def test_a_report_on_an_older_snapshot_shows_no_face_whose_consent_was_withdrawn(dataset, tmp_path):
    older = dataset.snapshot()
    amend_sources(dataset, [f"c{0:015x}"], consent_withdrawn=True)
    write_report(older, tmp_path / "report.html", faces=True)
    page = (tmp_path / "report.html").read_text()
    assert f'alt="c{1:015x}' in page and f'alt="c{0:015x}' not in page and "Consent has ended" in page


def test_terms_that_a_user_typed_are_quoted_only_with_names(dataset, tmp_path):
    amend_sources(dataset, [f"{0:016x}"], licence="Release signed by Ann Lee")
    amend_sources(dataset, [f"c{0:015x}"], consent_scope="research, as Ann Lee agreed")
    for names, times in ((False, 0), (True, 4)):
        write_report(dataset.snapshot(), tmp_path / "report.html", names=names)
        page = (tmp_path / "report.html").read_text()
        assert (page.count("Ann Lee"), "Own terms" in page, "CC BY 4.0" in page) == (times, not names, True)


def test_a_report_shows_a_missing_shard_but_no_decision_made_after_approval(dataset, tmp_path):
    snapshot, out = dataset.snapshot(), tmp_path / "report.html"
    approve(snapshot, "kim")
    decide(snapshot, "reject_source", [f"{0:016x}"], "ana")
    write_report(snapshot, out, faces=True, names=True)
    assert 'class="failed"' not in out.read_text() and f"<strong>{NAME} 0</strong>" in out.read_text()
    shard = snapshot.manifest.shards[0]
    dataset.store.delete([shard.tar.path, shard.table.path])
    write_report(snapshot, out, names=True)
    assert f"{shard.tar.path}: missing" in out.read_text()
