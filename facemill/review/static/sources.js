// The ledger: every source, with what permits its use.

import { recordLicence, recordLicences, rejectSource } from "./actions.js";
import { Pages } from "./api.js";
import { $, button, changeTag, count, debounce, facts, fillForm, h, readForm, termsOf } from "./dom.js";
import { showErasure } from "./erasure.js";
import { showInPanel } from "./inspector.js";
import { List } from "./list.js";
import { decided } from "./state.js";

const TONES = { built: ".good", partial: ".warn", gone: ".warn", failed: ".bad" };
const screen = $("#sources");
const form = $("form", screen);
const list = new List($(".list", screen), () => (list.element.clientWidth < 900 ? 112 : 68), draw);
let pages;

const showPeople = (source) => (location.hash = `#people?text=${source.source_id}`);

const noteOf = (source) => source.reason || (source.copy_of.length ? `a re-upload of ${source.copy_of.join(", ")}` : "");

function draw(row, source) {
  const waiting = h("span.tag.warn");
  row.classList.add("source");
  row.append(
    h("div", {}, h("div.clip", {}, h("strong", {}, source.name)), h("div.note.clip", {}, `${source.source_id} · ${source.origin}`)),
    h("div.figure", {}, count(source.samples, "sample"), h("div.note", {}, source.kind)),
    h("div.lines", {}, h(`span.tag${TONES[source.outcome] ?? ""}`, {}, source.outcome), " ", waiting, " ", changeTag(source.change), " ", h("span.note", {}, noteOf(source))),
    h("div.lines", {}, source.samples ? termsOf(source) : source.licence, " ", h("span.note", {}, source.author || source.consent_scope)),
  );
  return () => {
    const id = source.source_id;
    waiting.textContent = decided("reject_source", id) ? "to reject" : decided("licence", id) ? "to license" : "";
    waiting.hidden = !waiting.textContent;
  };
}

const details = (source) => [
  h("h2", {}, source.name),
  h("div.actions", {},
    source.samples > 0 && [
      button("People", "↵", () => showPeople(source)),
      button("Licence", "C", () => recordLicence(source)),
      button("Reject", "R", () => rejectSource(source)),
    ],
    source.outcome !== "erased" && button("Erase…", "E", () => showErasure(source))),
  facts([
    ["Outcome", [source.outcome, noteOf(source)].filter(Boolean).join(": ")],
    ["Terms", source.samples ? termsOf(source) : source.licence],
    ["Scope", source.consent_scope],
    ["Author", source.author],
    ["Changed", source.change],
    ["From", h("span.mono", {}, source.origin)],
    ["Source", h("span.mono", {}, source.source_id)],
  ]),
];

list.empty = ["No source matches."];
list.onpaint = () => showInPanel(list.item, details);

function load() {
  const filter = readForm(form);
  if (!screen.hidden) history.replaceState(null, "", `#sources?${new URLSearchParams(filter)}`);
  const mine = (pages = new Pages("sources", filter));
  mine.onchange = () => {
    if (mine !== pages) return;
    $(".count", screen).textContent = count(mine.total ?? 0, "source");
    list.render();
  };
  list.show(mine);
}

const licenseAll = () => recordLicences(readForm(form));

form.oninput = debounce(load, 150);
form.onsubmit = (event) => event.preventDefault();
$(".license", screen).onclick = licenseAll;

const onCursor = (action) => () => list.item?.samples && action(list.item);

export const sources = {
  hasPanel: true,
  enter(query) {
    if (query.size) fillForm(form, query);
    if (query.size || !pages) load();
  },
  keys: () => ({
    ...list.keys(),
    Enter: onCursor(showPeople),
    r: onCursor(rejectSource),
    c: (event) => (event.shiftKey ? licenseAll : onCursor(recordLicence))(),
    e: () => list.item && showErasure(list.item),
  }),
};
