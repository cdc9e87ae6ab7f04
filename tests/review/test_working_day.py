"""Finishing a review, resuming it, and trusting what the page says: in a real Chromium."""
# ruff: noqa: F811

import shlex
import threading

import pyarrow as pa
import pytest

from facemill.pipelines.people.audit import AuditedPicture, AuditReport, NearDuplicate, WrongLabel
from facemill.review.report import write_report
from facemill.storage.commit import commit
from facemill.storage.dataset import Dataset
from facemill.storage.schema import SUGGESTIONS
from facemill.storage.steward.apply import apply_decisions
from facemill.storage.steward.approvals import approvals, approve
from facemill.storage.steward.decisions import decide, pending
from tests.export.support import mixed_dataset, stored
from tests.review.browser import ROWS, apply, browser, confirm, cursor, expect, press, visit  # noqa: F401
from tests.review.support import amend_sources
from tests.s3 import bucket, s3_server  # noqa: F401
from tests.support import commit_staged, facemill, stage_source

pytestmark = pytest.mark.xdist_group("browser")

V = [f"{number:016x}" for number in range(6)]
SHOWN = "#person .count"
CUT_OFF = """(selector) => [...document.querySelectorAll(selector)]
    .filter((each) => each.checkVisibility() && each.getBoundingClientRect().right > innerWidth + 1)
    .map((each) => each.outerHTML.slice(0, 80))"""


def waiting(dataset):
    return [(decision.action, decision.targets) for decision in pending(dataset)]


def test_progress_outlasts_a_restart_and_lapses_when_faces_change(visit, dataset):
    page = visit(dataset, "people?sort=source")
    expect(page.locator("#people .checked-count")).to_have_text("0 of 15 checked")
    press(page, "Shift+C")
    expect(page.locator("#people .checked-count")).to_have_text("7 of 15 checked")
    expect(page.locator(f"{ROWS}.current")).to_have_attribute("data-index", "7")
    struck = cursor(page)
    press(page, "x")
    confirm(page)
    press(page, "c")
    expect(page.locator("#people .checked-count")).to_have_text("8 of 15 checked")

    page = visit(dataset, "people?sort=source")
    expect(page.locator(f"{ROWS}.current")).to_have_attribute("data-index", "8")
    unseen = next(key for key, row in stored(dataset).items() if row["identity_id"] == f"{V[0]}-p0")
    decide(dataset.snapshot(), "reject_sample", [unseen], "kim")
    apply_decisions(dataset, "kim")
    assert struck not in stored(dataset)
    page.reload()
    expect(page.locator("#people .checked-count")).to_have_text("7 of 15 checked")
    page.get_by_label("Progress").select_option("unchecked")
    expect(page.locator("#people .count")).to_have_text("8 people")
    expect(page.locator(ROWS, has_text=f"{V[0]}-p0")).to_have_count(1)


def test_the_review_goes_on_in_its_order_after_apply_and_keeps_its_search(visit, dataset):
    page = visit(dataset, "people?text=videos.example&sort=fewest")
    expect(page.locator("#people .count")).to_have_text("10 people")
    expect(page.locator(f"{ROWS}[data-index='6'] .mono")).to_be_visible()
    order = [page.locator(f"{ROWS}[data-index='{row}'] .mono").inner_text() for row in range(7)]
    page.locator(f"{ROWS}[data-index='3'] a.title").click()
    cursor(page)
    press(page, "x")  # which makes this person the first of the list
    confirm(page)
    apply(page)
    expect(page.locator(SHOWN)).to_contain_text("2 samples")
    press(page, "n")
    expect(page.locator(SHOWN)).to_contain_text(order[4])
    press(page, "t")
    confirm(page)
    apply(page)
    expect(page.locator(SHOWN)).to_contain_text(order[5])
    expect(page.locator("#toast")).to_contain_text("snapshot 3")
    press(page, "Escape")
    expect(page.get_by_label("Search people")).to_have_value("videos.example")
    expect(page.locator(f"{ROWS}.current")).to_contain_text(order[5])


def test_marks_stay_behind_and_a_dialog_says_whose_faces_go(visit, dataset):
    page = visit(dataset, f"person?id={V[0]}-p0")
    page.locator(f"{ROWS} input").check()
    page.evaluate(f"location.hash = 'person?id={V[1]}-p1'")
    expect(page.locator(SHOWN)).to_contain_text(f"{V[1]}-p1")
    press(page, "t")
    expect(page.locator("dialog")).to_contain_text(f"3 samples of Zelda Quux on <b>everything</b> ({V[1]}-p1).")
    confirm(page)
    assert waiting(dataset) == [("reject_tracklet", [f"{V[1]}-t1"])]


def test_undo_takes_one_step_of_this_tab_and_can_be_redone(visit, dataset):
    page, other = (visit(dataset, f"person?id={id_}-p0") for id_ in V[:2])
    for tab, key in ((page, "x"), (page, "t"), (page, "t"), (other, "t")):
        cursor(tab)
        press(tab, key)
        confirm(tab, str(len(pending(dataset))))
    for _ in range(6):
        page.keyboard.down("u")
    page.keyboard.up("u")
    expect(page.locator("#person .face.rejected")).to_have_count(1)
    assert [action for action, _ in waiting(dataset)] == ["reject_sample", "reject_tracklet"]
    assert waiting(dataset)[1][1] == [f"{V[1]}-t0"]
    press(page, "Shift+U")
    expect(page.locator("#person .face.rejected")).to_have_count(3)


def test_work_under_way_cannot_be_cancelled_and_a_stopped_server_saves_nothing(visit, dataset):
    page = visit(dataset, f"person?id={V[0]}-p0")
    cursor(page)
    page.server.handlers._writing = held = threading.Lock()
    with held:
        press(page, "x", "Enter", "Escape", "Escape")
        expect(page.get_by_role("button", name="Cancel")).to_be_disabled()
    expect(page.locator("dialog")).to_be_hidden()
    page.route("**/*", lambda route: route.abort("connectionrefused"))
    press(page, "t", "Enter")
    expect(page.locator("dialog .fault")).to_contain_text("That was not saved")
    assert len(pending(dataset)) == 1


def test_findings_are_settled_with_one_key_after_their_effect_is_told(visit, dataset):
    pairs = [(f"{V[0]}-p0", f"{V[5]}-p0"), (f"{V[1]}-p0", f"{V[1]}-p1"), (f"{V[2]}-p0", f"{V[3]}-p0")]
    rows = [{"first": first, "second": second, "cosine": 0.4, "sure": False} for first, second in pairs]
    commit(dataset, "link", lambda draft: draft.put_suggestions(pa.Table.from_pylist(rows, SUGGESTIONS)))
    page = visit(dataset, "findings")
    expect(page.locator("#findings .warning").first).to_contain_text("moves from")
    expect(page.locator(".side img[src]")).to_have_count(6)
    press(page, "s")
    expect(page.locator("#findings header")).to_contain_text("are on screen at the same time")
    press(page, "n")
    expect(page.locator("#findings .count")).to_have_text("2 of 2 findings")
    press(page, "d")
    expect(page.locator("#findings .count")).to_have_text("1 of 1 finding")
    assert waiting(dataset) == [("merge", list(pairs[0])), ("distinct", list(pairs[2]))]
    apply(page)
    page.evaluate(f"location.hash = 'people?text={V[5]}-p0'")
    page.locator(f"{ROWS} a.title").click()
    expect(page.locator(SHOWN)).to_contain_text(f"{V[0]}-p0")
    expect(page.locator("#person .opens-source")).to_have_count(2)


def test_an_audit_runs_when_asked_and_its_answered_findings_stay_away(visit, dataset, monkeypatch):
    rows = [row for row in stored(dataset).values() if row["source_id"] in V[:2] and not row["time_s"]]
    first, second, third, fourth = (AuditedPicture(**row, origin="") for row in rows)
    strays = [WrongLabel(**dict(each), cosine=0.1, resembles=None, resembles_cosine=None) for each in (first, second)]
    copy = NearDuplicate(keys=[third.key, fourth.key], correlation=0.99, pictures=[third, fourth])
    report = AuditReport(snapshot=1, wrong_label=strays, near_duplicates=[copy])
    monkeypatch.setattr("facemill.api.people.audit", lambda *_, **__: report)
    page = visit(dataset, "findings")
    expect(page.locator("#findings")).to_contain_text("No finding is left")
    page.get_by_text("Run an audit").click()
    for left, key in ((3, "s"), (2, "u"), (3, "s"), (2, "d"), (1, "s")):
        expect(page.locator("#findings .count")).to_contain_text(f"1 of {left}")
        press(page, key)
    expect(page.locator("#findings")).to_contain_text("No finding is left")
    assert waiting(dataset) == [("reject_sample", [second.key]), ("reject_sample", [fourth.key])]
    apply(page)
    expect(page.locator("#findings")).to_contain_text("No finding is left")


def test_all_that_a_selection_matches_is_rejected_and_restored(visit, dataset):
    page, before = visit(dataset, "people?text=videos.example"), stored(dataset)
    page.get_by_text("Select samples").click()
    page.get_by_label("Where").fill("tim_s > 1")
    press(page, "Enter")
    expect(page.locator("#people .empty")).to_contain_text("did you mean 'time_s'")
    page.get_by_label("Where").fill("time_s > 1")
    press(page, "Enter")
    page.get_by_text("Reject 10 selected samples").click()
    confirm(page, "late")
    apply(page)
    gone = before.keys() - stored(dataset).keys()
    assert gone == {key for key, row in before.items() if row["time_s"] > 1 and row["source_id"] in V[1:]}
    press(page, "4")
    card = page.locator(".decision")
    expect(card).to_contain_text("10 samples · Zelda Quux")
    expect(card.locator("img").first).to_have_js_property("naturalWidth", 112)
    card.get_by_text("Restore").click()
    confirm(page)
    apply(page)
    assert stored(dataset).keys() == before.keys()


def test_a_name_is_found_as_erase_finds_it_and_leads_to_the_command(visit, dataset):
    subject = f"c{1:015x}"
    amend_sources(dataset, [subject], person="Zoë_Müller")
    page = visit(dataset, "people")
    page.get_by_label("Search people").fill("zoe\u0308  MÜLLER")
    expect(page.locator("#people .count")).to_have_text("1 person")
    press(page, "Enter")
    cursor(page)
    press(page, "e")
    expect(page.locator("dialog")).to_contain_text("15 samples of 1 source would go")
    command = shlex.split(page.locator("dialog code").inner_text())
    assert "Erased 15 samples of 1 source" in facemill(*command[1:])


def test_many_licences_are_recorded_at_once_from_the_failed_check(visit, dataset):
    bare = [f"f{number:015x}" for number in range(104)]
    commit_staged(dataset, [stage_source(dataset, id_, people=1, each=1) for id_ in bare])
    page = visit(dataset)
    expect(page.locator(".checks .failed")).to_contain_text("and 101 more")
    page.get_by_text("Record the licence of 104 sources").click()
    expect(page.locator("#sources .count")).to_have_text("104 sources")
    press(page, "Shift+C")
    confirm(page, "CC0 1.0")
    assert [(action, sorted(ids)) for action, ids in waiting(dataset)] == [("licence", bare)]
    page.evaluate(f"location.hash = 'sources?text={V[2]}'")
    expect(page.locator("#inspector")).to_contain_text(V[2])
    press(page, "c")
    expect(page.locator("dialog .effect")).to_contain_text("This replaces:CC BY 4.0 (1 source)")


def test_damage_and_an_old_address_are_explained(visit, dataset):
    page, manifest = visit(dataset), dataset.snapshot().manifest
    tar = manifest.shards[0].tar.path
    dataset.store.write(tar, dataset.store.read(tar)[:-1] + b"x")
    press(page, "a", "Enter")
    expect(page.locator("dialog .fault")).to_contain_text(tar)
    page.reload()
    expect(page.locator(".checks .failed")).to_contain_text("its SHA-256 is not the snapshot's")
    url, token = page.server.listener.url, page.server.listener.token
    page.goto(url.replace(token, "of-an-earlier-start"))
    expect(page.locator(".card p")).to_contain_text("out of date")
    dataset.store.write(manifest.ledger[0].path, b"torn")
    page.goto(url)
    expect(page.locator(".checks")).to_contain_text("cannot be read")


def test_nothing_is_cut_off_in_a_narrow_window(visit, dataset, tmp_path):
    reason = "it cannot be decoded: " + "the stream ends in the middle of a frame, " * 4
    amend_sources(dataset, [V[0]], outcome="partial", reason=reason, origin=f"/videos/{'long' * 30}.mp4")
    decide(dataset.snapshot(), "reject_source", [V[1]], "ana")
    write_report(dataset.snapshot(), tmp_path / "report.html", faces=True, names=True)
    page = visit(dataset, "sources")
    report = page.context.new_page()
    report.goto((tmp_path / "report.html").as_uri())
    for width in (1024, 800, 390):
        for tab in (page, report):
            tab.set_viewport_size({"width": width, "height": 800})
        assert report.evaluate(CUT_OFF, "body *") == []
        assert report.locator(".plot text").first.bounding_box()["height"] >= 11
        for key, ready in (("2", ".face"), ("3", ".source"), ("4", ".decision")):
            press(page, key)
            expect(page.locator(f".screen:not([hidden]) {ready}").first).to_be_visible()
            expect(page.locator("#apply")).to_be_in_viewport(ratio=1)
            assert page.evaluate(CUT_OFF, "button, select, input, nav a, .face, .source *, .card") == []
    press(page, "3")
    expect(page.locator("#inspector")).to_contain_text(reason.strip())


def test_two_stewards_share_a_dataset_in_a_bucket(visit, bucket):
    dataset = mixed_dataset(f"{bucket}/faces")
    ana = visit(Dataset(dataset.location), f"person?id={V[0]}-p0")
    kim = visit(Dataset(dataset.location), f"person?id={V[1]}-p0", who="kim")
    cursor(ana)
    press(ana, "t")
    confirm(ana)
    press(ana, "a")
    expect(ana.locator("dialog h2")).to_have_text("Apply 1 decision")
    late = cursor(kim)
    press(kim, "x")
    confirm(kim)
    press(kim, "c")
    expect(kim.locator(SHOWN)).not_to_contain_text(f"{V[1]}-p0")
    press(ana, "Enter")
    expect(ana.locator("#standing")).to_have_text("Snapshot 2 · not approved")
    assert [decision.who for decision in pending(dataset)] == ["kim"] and late in stored(dataset)
    apply(kim)
    assert len(stored(dataset)) == 77

    ana.goto("about:blank")
    ana.goto(ana.server.listener.url)
    expect(ana.locator(".progress")).to_contain_text("1 of 14 people checked")
    expect(ana.locator(".checks .passed")).to_have_count(6)
    press(ana, "a")
    approve(dataset.snapshot(), "kim", "first")
    expect(ana.locator(".card:has(.checks)")).to_contain_text("Approved by kim")
    confirm(ana, "second")
    expect(ana.locator("#toast")).to_contain_text("your name and note were not recorded")
    assert [(approval.who, approval.why) for approval in approvals(dataset)] == [("kim", "first")]
