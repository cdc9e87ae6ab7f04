"""A capture whose consent expires, from ingest to the review page and approval."""
# ruff: noqa: F811

from datetime import UTC, datetime

from facemill.storage.dataset import Dataset
from facemill.storage.steward.approvals import approvals
from facemill.storage.steward.retention import enforce_retention
from tests.capture.support import plain_folder, run_ingest
from tests.review.browser import ROWS, browser, expect, press, visit  # noqa: F401


class InTheYear2100(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime(2100, 1, 1, tzinfo=UTC)


def test_an_expired_consent_hides_its_faces_and_blocks_approval_until_they_are_erased(visit, tmp_path, monkeypatch):
    rows = (
        "0.jpg,S01,visible,frontal,form 1,research,2099-12-31",
        "1.jpg,S02,visible,frontal,form 2,research,2999-12-31",
    )
    run_ingest(plain_folder(tmp_path / "shots", *rows), tmp_path / "data")
    dataset = Dataset(tmp_path / "data")
    page = visit(dataset, "people")
    expect(page.locator(f"{ROWS} a.title")).to_have_count(2)

    monkeypatch.setattr("facemill.storage.purposes.datetime", InTheYear2100)
    page.reload()
    expect(page.locator(f"{ROWS} a.title")).to_have_text(["S02"])
    page.get_by_label("Search people").fill("S01")
    page.get_by_text("See the 1 source").click()
    expect(page.locator(ROWS)).to_contain_text("Consent has ended")
    press(page, "a", "Enter")
    expect(page.locator("dialog .fault")).to_contain_text("enforce-retention")
    assert approvals(dataset) == []

    enforce_retention(dataset, "ana")
    page.reload()
    expect(page.locator("#standing")).to_have_text("Snapshot 2 · not approved")
    press(page, "a", "Enter")
    expect(page.locator("#standing")).to_have_text("Snapshot 2 · approved")
    assert {source.person for source in dataset.snapshot().sources().values()} == {"", "S02"}
