// The ledger: every source, with what permits its use.

import { recordLicence, rejectSources } from "./actions.js";
import { Pages } from "./api.js";
import { $, button, count, debounce, h, nameOf, termsOf } from "./dom.js";
import { List } from "./list.js";
import { decided } from "./state.js";

const TONES = { built: ".good", partial: ".warn", gone: ".warn", failed: ".bad" };
const screen = $("#sources");
const search = $("input", screen);
const list = new List($(".list", screen), 60, draw, "No source matches.");
let pages;

const showPeople = (source) => (location.hash = `#people?text=${source.source_id}`);
const reject = (source) => rejectSources([source.source_id], nameOf(source));

function draw(row, source) {
  const cell = (main, note) => h("div", {}, h("div.clip", {}, main), h("div.note.clip", { title: note }, note));
  const waiting = h("span.tag.warn");
  const copy = source.copy_of.length ? `a re-upload of ${source.copy_of.join(", ")}` : "";
  row.classList.add("source");
  row.append(
    cell(h("strong", {}, nameOf(source)), `${source.source_id} · ${source.origin}`),
    cell([h(`span.tag${TONES[source.outcome] ?? ""}`, {}, source.outcome), " ", waiting], source.reason || copy),
    cell(source.samples ? termsOf(source) : source.licence, source.author || source.consent_scope),
    h("div.figure", {}, count(source.samples, "sample"), h("div.note", {}, source.kind)),
    h("div.actions", {}, source.samples > 0 && [
      button("People", "↵", () => showPeople(source)),
      button("Licence", "C", () => recordLicence(source)),
      button("Reject", "R", () => reject(source)),
    ]),
  );
  return () => {
    const id = source.source_id;
    waiting.textContent = decided("reject_source", id) ? "to reject" : decided("licence", id) ? "to license" : "";
    waiting.hidden = !waiting.textContent;
  };
}

function load() {
  const mine = (pages = new Pages("sources", { text: search.value }));
  mine.onchange = () => {
    if (mine !== pages) return;
    $(".count", screen).textContent = `${count(mine.total, "source")}, those that need attention first`;
    list.render();
  };
  list.show(mine);
}

search.oninput = debounce(load, 150);

const onCursor = (action) => () => list.item?.samples && action(list.item);

export const sources = {
  enter(query) {
    if (query.has("text")) search.value = query.get("text");
    if (query.has("text") || !pages) load();
  },
  keys: () => ({ ...list.keys(), Enter: onCursor(showPeople), r: onCursor(reject), c: onCursor(recordLicence) }),
};
