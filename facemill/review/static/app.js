// The page's frame: screens, the top bar, the tray of marks, and the keyboard.

import * as act from "./actions.js";
import { request, snapshot } from "./api.js";
import { decisions } from "./decisions.js";
import { isAsking, tell, thumbnails } from "./dialog.js";
import { $, button, count, h, toast } from "./dom.js";
import { people } from "./people.js";
import { person } from "./person.js";
import { sources } from "./sources.js";
import { clearMarks, marks, refresh, state, subscribe } from "./state.js";

const REFRESH_MS = 5000;
const KEYS = [
  ["1 2 3 4", "Overview, people, sources, decisions"],
  ["← ↑ ↓ →", "Move; also H K J L, Page Up, Page Down, Home and End"],
  ["Enter Esc", "Open a person; clear the marks or go back"],
  ["N P", "Next or previous person"],
  ["Space", "Mark a person in the list, or a face on a sheet; with Shift, its whole section"],
  ["X T R", "Reject the sample, its tracklet, or its source"],
  ["S", "Split tracklets off as a new person"],
  ["M D", "Merge the marked people, or reject all their tracklets"],
  ["U", "Undo your last decision"],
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

const overview = { enter: () => [...stale].forEach(loadSection), keys: () => ({}) };
const screens = { overview, people, person, sources, decisions };
let screen = overview;

function route() {
  const [asked, query] = location.hash.slice(1).split("?");
  const name = Object.hasOwn(screens, asked) ? asked : "overview";
  screen = screens[name];
  for (const each of Object.keys(screens)) $(`#${each}`).hidden = each !== name;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash.startsWith(`#${name === "person" ? "people" : name}`) ? "page" : null;
  }
  $("#inspector").hidden = !screen.grid;
  focusScreen();
  drawTray();
  screen.enter(new URLSearchParams(query));
}

const focusScreen = () => ($(".screen:not([hidden]) .list") ?? $(".screen:not([hidden])")).focus();

function drawTray() {
  const map = marks.faces.size ? marks.faces : marks.people;
  const offers =
    map === marks.faces
      ? [button("Reject", "X", act.rejectSamples), button("Reject tracklets", "T", act.rejectTracklets), button("Split off", "S", act.split)]
      : [button("Merge", "M", act.merge, ".primary"), button("Reject people", "D", act.rejectPeople)];
  $("#marks").hidden = !map.size || !screen.grid;
  $("#marks").replaceChildren(
    ...thumbnails([...map.values()], 6),
    h("strong", {}, map === marks.faces ? count(map.size, "sample") : count(map.size, "person", "people")),
    ...offers,
    button("Clear", "Esc", () => clearMarks(map), ".quiet"),
  );
}

let waitingBefore = null;

function drawBar() {
  if (state.gone) return act.reload("The files of that snapshot were removed, so this is the newest.");
  const waiting = state.pending.length;
  const approved = state.approvals.some((approval) => approval.snapshot === snapshot);
  $("#standing").className = `tag ${approved ? "good" : "warn"}`;
  $("#standing").textContent = `Snapshot ${snapshot} · ${approved ? "approved" : "not approved"}`;
  Object.assign($("#waiting"), { hidden: !waiting, textContent: waiting });
  Object.assign($("#apply"), { hidden: !waiting, textContent: `Apply ${count(waiting, "decision")}` });
  Object.assign($("#newer"), { hidden: state.newest <= snapshot, textContent: `Show snapshot ${state.newest}` });
  $("#approve").hidden = waiting > 0 || approved;
  if (waitingBefore !== null && waitingBefore !== waiting) stale.add($("[data-section=checks]"));
  waitingBefore = waiting;
}

function showKeys() {
  const row = ([keys, meaning]) =>
    h("tr", {}, h("th", {}, keys.split(" ").flatMap((key) => [h("kbd", {}, key), " "])), h("td", {}, meaning));
  tell("Keys", h("table.ruled", {}, KEYS.map(row)));
}

function keys() {
  const face = screen.grid?.face;
  const tabs = [...document.querySelectorAll("nav a")].map((link, index) => [index + 1, () => (location.hash = link.hash)]);
  return {
    ...Object.fromEntries(tabs),
    "?": showKeys,
    "/": () => $(".screen:not([hidden]) [type=search]")?.select(),
    u: () => act.undo(),
    a: () => $(".top .primary:not([hidden])")?.click(),
    Escape: () => clearMarks(marks.faces.size ? marks.faces : marks.people),
    ...(face && {
      x: () => act.rejectSamples(face),
      t: () => act.rejectTracklets(face),
      r: () => act.rejectSourcesOf(face),
      s: () => act.split(face),
      m: act.merge,
      d: () => marks.people.size && act.rejectPeople(),
    }),
    ...screen.keys(),
  };
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (isAsking() || event.ctrlKey || event.metaKey || event.altKey || target.matches("select")) return;
  if (target.matches("[type=search]")) return ["Enter", "ArrowDown"].includes(key) ? focusScreen() : undefined;
  if (target.matches("button, a, summary, label input") && (key === "Enter" || key === " ")) return;
  const action = keys()[key.length === 1 ? key.toLowerCase() : key];
  if (!action) return;
  event.preventDefault();
  action(event);
});
// After a click, Space and Enter belong to the list again and not to the button.
addEventListener("click", (event) => event.detail && !isAsking() && event.target.closest("button") && focusScreen());
$("#dialog").onclose = () => isAsking() || focusScreen();
addEventListener("hashchange", route);
addEventListener("unhandledrejection", (event) => toast(event.reason.message, true));
$("#help").onclick = showKeys;
$("#apply").onclick = act.apply;
$("#approve").onclick = act.approve;
$("#newer").onclick = () => act.reload();
subscribe(drawBar);
subscribe(drawTray);

route();
refresh();
setInterval(() => document.hidden || refresh(), REFRESH_MS);
if (sessionStorage.getItem("message")) toast(sessionStorage.getItem("message"));
sessionStorage.removeItem("message");
