"""From Approve in a real browser, through `facemill review`, to a real Prefect server."""

import re
import socket
import subprocess

from prefect.settings import PREFECT_API_URL, temporary_settings

from facemill.flows.announce import announce
from facemill.storage.dataset import Dataset
from facemill.storage.steward.approvals import approve, unannounced
from tests.flows.support import free_port, payloads, wait_until
from tests.review.browser import browser, expect, press  # noqa: F401
from tests.steward.support import A, add, erase_now
from tests.support import FACEMILL


def test_an_approval_is_kept_for_later_when_prefect_hangs(tmp_path, monkeypatch):
    monkeypatch.setattr("facemill.flows.announce._TIMEOUT_S", 0.2)
    dataset = Dataset(tmp_path / "faces")
    approval = approve(add(dataset, A), "kim")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/api"
        with temporary_settings({PREFECT_API_URL: url}):
            assert "No Prefect server answers" in announce(dataset)
    assert unannounced(dataset) == [approval]


def test_an_approval_is_not_announced_once_its_snapshot_is_erased(tmp_path):
    dataset = Dataset(tmp_path / "faces")
    approve(add(dataset, A), "kim")
    with temporary_settings({PREFECT_API_URL: f"http://127.0.0.1:{free_port()}/api"}):
        assert "No Prefect server answers" in announce(dataset)
    erase_now(dataset, sources=[A])
    assert announce(dataset) == "No approval is waiting to be announced."


def test_approve_on_the_review_page_reaches_prefect(browser, client, tmp_path):  # noqa: F811
    dataset = Dataset(tmp_path / "faces")
    snapshot = add(dataset, A)
    command = [*FACEMILL, "review", dataset.location, "--by", "kim"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as review, browser.new_page() as page:
        try:
            page.goto(re.search(r"http://\S+", review.stdout.readline())[0])
            press(page, "a", "Enter")
            expect(page.locator("#toast")).to_contain_text("Prefect has been told")
        finally:
            review.kill()
    expected = {"dataset": dataset.location, "snapshot": 1, "sha256": snapshot.sha256, "approver": "kim"}
    assert wait_until(lambda: payloads(client, snapshot)) == [expected]
