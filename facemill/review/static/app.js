// The page's frame: screens, the top bar, the tray of marks, and the keyboard.

import * as act from "./actions.js";
import { request, snapshot } from "./api.js";
import { decisions } from "./decisions.js";
import { isAsking, tell, thumbnails } from "./dialog.js";
import { $, button, count, h, toast } from "./dom.js";
import { findings } from "./findings.js";
import { redo, undo } from "./history.js";
import { showErasureOf } from "./inspector.js";
import { listAddress, people } from "./people.js";
import { person } from "./person.js";
import { sources } from "./sources.js";
import { clearMarks, marks, refresh, state, subscribe } from "./state.js";

const REFRESH_MS = 5000;
const REPEATING = /^(Arrow|Page)|^[hjklnp]$/i; // a key that decides acts once, however long it is held
const KEYS = [
  ["1 2 3 4 5", "Overview, people, sources, decisions, findings"],
  ["← ↑ ↓ →", "Move; also H K J L, Page Up, Page Down, Home and End"],
  ["Enter Esc", "Open a person; clear the marks or go back"],
  ["N P", "Next or previous person"],
  ["C", "Check a person, or record a source's licence; with Shift, of the screenful or of all sources listed"],
  ["Space", "Mark a person in the list, or a face on a sheet; with Shift, its whole section"],
  ["X T R", "Reject the sample, its tracklet, or its source"],
  ["S", "Split tracklets off as a new person"],
  ["M D", "Merge or reject the marked people"],
  ["S D N", "On a finding: same, different, skip"],
  ["E", "Show what an erasure would take, and its command"],
  ["U", "Undo this tab's last decision; with Shift, redo it"],
  ["A", "Apply the decisions, or with none waiting, approve"],
  ["/", "Search"],
];

const stale = new Set(document.querySelectorAll("[data-section]"));

async function loadSection(place) {
  stale.delete(place);
  try {
    place.innerHTML = await (await request(`section/${place.dataset.section}`)).text(); // escaped by the server
  } catch (error) {
    place.replaceChildren(h("p.card.note", {}, error.message));
  }
}

function renew(name) {
  stale.add($(`[data-section=${name}]`));
  if (screen === overview) [...stale].forEach(loadSection);
}

const overview = { enter: () => renew("progress"), keys: () => ({}) };
const screens = { overview, people, person, sources, decisions, findings };
let screen = overview;

function route() {
  const [asked, query] = location.hash.slice(1).split("?");
  const name = Object.hasOwn(screens, asked) ? asked : "overview";
  screen = screens[name];
  for (const each of Object.keys(screens)) $(`#${each}`).hidden = each !== name;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash.startsWith(`#${name === "person" ? "people" : name}`) ? "page" : null;
  }
  $("#inspector").hidden = !screen.grid && !screen.hasPanel;
  focusScreen();
  clearMarks(marks.faces); // they would be out of sight, and still be what the keys act on
  screen.enter(new URLSearchParams(query));
}

const focusScreen = () => ($(".screen:not([hidden]) .list") ?? $(".screen:not([hidden])")).focus();

function drawTray() {
  const map = marks.faces.size ? marks.faces : marks.people;
  const offers =
    map === marks.faces
      ? [["Reject", "X", act.rejectSamples], ["Reject tracklets", "T", act.rejectTracklets], ["Split off", "S", act.split]]
          .map(([label, key, action]) => button(label, key, () => action([...map.values()])))
      : [button("Merge", "M", act.merge, ".primary"), button("Reject people", "D", act.rejectPeople)];
  $("#marks").hidden = !map.size || !screen.grid;
  $("#marks").replaceChildren(
    ...thumbnails([...map.values()], 6),
    h("strong", {}, map === marks.faces ? count(map.size, "sample") : count(map.size, "person", "people")),
    ...offers,
    button("Clear", "Esc", () => clearMarks(map), ".quiet"),
  );
}

let before = null;

function drawBar() {
  if (state.gone) return act.reload("The files of that snapshot were removed, so this is the newest.");
  const waiting = state.pending.length;
  const approved = state.approvals.find((approval) => approval.snapshot === snapshot);
  $("#standing").className = `tag ${approved ? "good" : "warn"}`;
  $("#standing").textContent = `Snapshot ${snapshot} · ${approved ? "approved" : "not approved"}`;
  Object.assign($("#waiting"), { hidden: !waiting, textContent: waiting });
  Object.assign($("#apply"), { hidden: !waiting, textContent: `Apply ${count(waiting, "decision")}` });
  Object.assign($("#newer"), { hidden: state.newest <= snapshot, textContent: `Show snapshot ${state.newest}` });
  $("#approve").hidden = waiting > 0 || approved;
  if (!state.newest) return;
  const now = { decisions: state.pending.map(({ number }) => number).join(), approver: approved?.who };
  if (before && (before.decisions !== now.decisions || before.approver !== now.approver)) renew("checks");
  if (before && approved && !before.approver) toast(`${approved.who} has approved snapshot ${snapshot}.`);
  before = now;
}

function showKeys() {
  const row = ([keys, meaning]) =>
    h("tr", {}, h("th", {}, keys.split(" ").flatMap((key) => [h("kbd", {}, key), " "])), h("td", {}, meaning));
  tell("Keys", h("table.ruled", {}, KEYS.map(row)));
}

function keys() {
  const face = screen.grid?.face;
  const chosen = () => (marks.faces.size ? [...marks.faces.values()] : [face]);
  const tabs = [...document.querySelectorAll("nav a")].map((link, index) => [index + 1, () => link.click()]);
  return {
    ...Object.fromEntries(tabs),
    "?": showKeys,
    "/": () => $(".screen:not([hidden]) [type=search]")?.select(),
    u: (event) => (event.shiftKey ? redo() : undo()),
    a: () => $(".top .primary:not([hidden])")?.click(),
    Escape: () => clearMarks(marks.faces.size ? marks.faces : marks.people),
    ...(face && {
      x: () => act.rejectSamples(chosen()),
      t: () => act.rejectTracklets(chosen()),
      r: () => act.rejectSourcesOf(chosen()),
      s: () => act.split(chosen()),
      e: () => showErasureOf(face),
      m: act.merge,
      d: act.rejectPeople,
    }),
    ...screen.keys(),
  };
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (isAsking() || event.ctrlKey || event.metaKey || event.altKey || target.matches("select")) return;
  if (target.matches("input:not([type=checkbox])")) return ["Enter", "ArrowDown"].includes(key) ? focusScreen() : undefined;
  if (target.matches("button, a, summary, label input") && (key === "Enter" || key === " ")) return;
  const action = keys()[key.length === 1 ? key.toLowerCase() : key];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || REPEATING.test(key)) action(event);
});
// After a click, Space and Enter belong to the list again and not to the button.
addEventListener("click", (event) => event.detail && !isAsking() && event.target.closest("button") && focusScreen());
$("#dialog").onclose = () => isAsking() || focusScreen();
addEventListener("hashchange", route);
addEventListener("unhandledrejection", (event) => toast(event.reason.message, true));
$("#help").onclick = showKeys;
$("#apply").onclick = act.apply;
$("#approve").onclick = () => act.approve(() => renew("checks"));
$("nav a[href^='#people']").onclick = ({ currentTarget }) => void (currentTarget.href = listAddress());
$("#newer").onclick = () => act.reload();
subscribe(drawBar);
subscribe(drawTray);

/** The banner stays for as long as the server does not answer. */
const poll = () =>
  refresh().then(() => "", (error) => error.message).then((textContent) => Object.assign($("#offline"), { textContent, hidden: !textContent }));

route();
poll();
setInterval(() => document.hidden || poll(), REFRESH_MS);
if (act.news.get()) toast(act.news.get());
act.news.set("");
