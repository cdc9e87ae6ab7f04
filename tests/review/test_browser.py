"""The page in a real Chromium."""
# ruff: noqa: F811

import pytest

from benchmarks.generated import generate
from facemill.storage.steward.approvals import approvals
from facemill.storage.steward.decisions import pending
from tests.export.support import NAME, stored
from tests.review.browser import ROWS, browser, confirm, cursor, expect, press, visit  # noqa: F401
from tests.support import commit_staged, facemill, stage_source

pytestmark = pytest.mark.xdist_group("browser")

HOSTILE = '<img src=x onerror="document.title=1"></script>{{7*7}}'


def test_a_whole_review_by_keyboard(visit, dataset):
    page, before = visit(dataset), stored(dataset)
    expect(page.locator(".plot")).to_have_count(4)
    press(page, "2")
    first = before[cursor(page)]
    press(page, " ", "ArrowDown")
    second = before[cursor(page)]
    press(page, " ", "m")
    expect(page.locator("dialog .effect")).to_contain_text("Merged, they are")
    confirm(page, "one man")
    press(page, "ArrowDown", "Enter")
    expect(page.locator("#person .face")).to_have_count(3)
    press(page, "ArrowRight")
    rejected = cursor(page)
    press(page, "t")
    confirm(page)
    expect(page.locator("#person .face.rejected")).to_have_count(3)
    press(page, "u")
    expect(page.locator("#person .face.rejected")).to_have_count(0)
    press(page, " ", "ArrowRight", "x")
    confirm(page, "blurred")
    assert [(d.action, d.who, d.why) for d in pending(dataset)] == [
        ("merge", "ana", "one man"),
        ("reject_sample", "ana", "blurred"),
    ]
    press(page, "n")
    expect(page.locator("#person .count")).not_to_contain_text(before[rejected]["identity_id"])

    press(page, "a", "Enter")
    expect(page.locator("#standing")).to_have_text("Snapshot 2 · not approved")
    after = stored(dataset)
    assert before.keys() - after.keys() == {rejected}
    assert after[second["key"]]["identity_id"] == first["identity_id"] != second["identity_id"]
    press(page, "a", "Enter")
    expect(page.locator("#standing")).to_have_text("Snapshot 2 · approved")
    assert [(a.who, a.sha256) for a in approvals(dataset)] == [("ana", dataset.snapshot().sha256)]


def test_corrections_by_mouse(visit, dataset):
    subject = f"c{0:015x}"
    page = visit(dataset, f"people?text={subject}")
    page.locator(f"{ROWS} a.title").click()
    page.locator("#person .face").first.click(modifiers=["Control"])
    moved = stored(dataset)[cursor(page)]["tracklet_id"]
    page.locator("#marks").get_by_text("Split off").click()
    page.get_by_role("button", name="A different person").click()
    page.locator("dialog .primary").click()
    expect(page.locator("#person .face.split")).to_have_count(3)

    page.get_by_role("link", name="Sources").click()
    for number in (1, 2):
        page.get_by_label("Search sources").fill(f"watch?v={number}")
        expect(page.locator(ROWS)).to_have_count(1)
        page.locator("#inspector", has_text=f"v={number}").get_by_text("Reject").click()
        page.locator("dialog .primary").click()
        expect(page.get_by_text("to reject")).to_be_visible()
    page.get_by_role("link", name="Decisions").click()
    page.get_by_role("button", name="Undo").first.click()
    page.get_by_role("button", name="Apply 2 decisions").click()
    page.locator("dialog .primary").click()
    expect(page.locator("#toast")).to_contain_text("Decisions applied: 2")
    rows = stored(dataset).values()
    assert {row["source_id"] for row in rows} & {f"{1:016x}", f"{2:016x}"} == {f"{2:016x}"}
    others = {row["identity_id"] for row in rows if row["tracklet_id"] != moved}
    assert {row["identity_id"] for row in rows if row["tracklet_id"] == moved}.isdisjoint(others)


def test_marked_people_are_rejected_whole(visit, dataset):
    page = visit(dataset, f"people?text=c{1:015x}")
    page.locator(f"{ROWS} input").check()
    press(page, "d")
    confirm(page)
    expect(page.locator(f"{ROWS} .face.rejected")).to_have_count(6)
    expect(page.locator("#marks")).to_be_hidden()
    assert [(d.action, len(d.targets)) for d in pending(dataset)] == [("reject_person", 1)]


def test_titles_are_text_and_a_failed_check_blocks_approval_until_mended(visit, dataset):
    facts = {"title": HOSTILE, "author": HOSTILE, "origin": f"javascript:{HOSTILE}"}
    commit_staged(dataset, [stage_source(dataset, "f" * 16, **facts)])
    page = visit(dataset)
    expect(page.locator(".checks .failed")).to_contain_text(HOSTILE)
    press(page, "a", "Enter")
    expect(page.locator("dialog .fault")).to_contain_text("licence")
    press(page, "Escape", "3")
    expect(page.locator(f"{ROWS}.current strong")).to_have_text(HOSTILE)
    press(page, "c")
    confirm(page, "CC0 1.0")
    press(page, "Enter")
    expect(page.locator("#inspector h2")).to_contain_text(HOSTILE)
    assert page.locator("img[src=x], a[href^=javascript]").count() == 0
    assert (approvals(dataset), [d.licence for d in pending(dataset)]) == ([], ["CC0 1.0"])


def test_a_face_links_to_its_source_and_time_in_light_and_dark(visit, dataset):
    page = visit(dataset, f"person?id={3:016x}-p0")
    page.locator("#person .face").last.click()
    expect(page.locator("#inspector h2")).to_have_text(f"{NAME} on <b>everything</b> at 0:02.0")
    assert page.locator("#inspector a[target]").get_attribute("href") == "https://videos.example/watch?v=3#t=2"
    colours = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.append(page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"))
    assert colours[0] > 200 > 50 > colours[1]


def test_an_open_page_lets_go_of_an_erased_source(visit, dataset):
    page = visit(dataset, f"people?text={3:016x}")
    expect(page.locator(ROWS)).to_have_count(2)
    facemill("erase", dataset.location, "--source", f"{3:016x}", "--yes")
    expect(page.locator("#people .empty")).to_contain_text("No one matches.")


def test_a_long_list_draws_and_fetches_only_what_is_in_view(visit, tmp_path):
    page, asked = visit(generate(tmp_path / "long", 4000, per_source=10), "people"), []
    expect(page.locator("#people .count")).to_have_text("800 people")
    page.on("request", lambda request: "/people?" in request.url and asked.append(request.url))
    page.locator("#people .list").evaluate("list => list.scrollTop = list.scrollHeight")
    expect(page.locator(f"{ROWS}[data-index='799'] .face").first).to_be_in_viewport()
    expect(page.locator(f"{ROWS}[data-index='799'] img").first).to_have_js_property("naturalWidth", 112)
    assert page.locator(ROWS).count() < 20
    assert len(asked) < 6


def test_a_list_taller_than_a_browser_allows_reaches_every_row(visit, dataset):
    seen = visit(dataset).evaluate("""async () => {
        const { List } = await import("./static/list.js");
        const element = document.querySelector("#decisions").appendChild(document.createElement("div"));
        Object.assign(element, { className: "list" }).style.height = "600px";
        element.parentNode.hidden = false;
        const list = new List(element, () => 100, (row, item) => { row.textContent = item; });
        list.show({ total: 2_000_000, at: (index) => `row ${index}` });
        const atFoot = async () => {
            for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
            const { left, bottom } = element.getBoundingClientRect();
            return document.elementFromPoint(left + 50, bottom - 50).textContent;
        };
        list.moveTo(1_234_567);
        const middle = await atFoot();
        element.dispatchEvent(new WheelEvent("wheel", { deltaY: 100 }));
        const next = await atFoot();
        element.scrollTop = element.scrollHeight;
        return [middle, next, await atFoot()];
    }""")
    assert seen == ["row 1234567", "row 1234568", "row 1999999"]
