// The list of people, a strip of faces for each.

import { Pages } from "./api.js";
import { $, count, debounce, doubtTag, h, nameOf } from "./dom.js";
import { Grid } from "./grid.js";
import { decided, marks, toggle } from "./state.js";

const screen = $("#people");
const [search, sort, fresh] = screen.querySelectorAll("input, select");
const grid = new Grid($(".list", screen), 96, draw, "No one matches.");
let pages;
let shown;

export const personAddress = (id, key = "") => `#person?${new URLSearchParams({ id, key })}`;

export const describe = (person) =>
  [
    count(person.samples, "sample"),
    person.source.has_time ? count(person.tracklets, "tracklet") : count(person.sources, person.source.kind),
    person.splits.join(" and "),
  ].join(" · ");

export const markPerson = (face) => toggle(marks.people, [[face.identity_id, face]]);

const open = () => grid.face && (location.hash = personAddress(grid.face.identity_id, grid.face.key));

function draw(row, person, signal) {
  const id = person.identity_id;
  const box = h("input", { type: "checkbox", tabIndex: -1, ariaLabel: `Mark ${id}`, onchange: () => markPerson(person.faces[0]) });
  const merging = h("span.tag.good", {}, "to merge");
  row.ondblclick = (event) => event.target !== box && open();
  row.append(
    h("div.gutter", {}, box,
      h("a.title.clip", { href: personAddress(id), tabIndex: -1, title: nameOf(person.source) }, nameOf(person.source)),
      h("div.note.clip.mono", {}, id),
      h("div.note.clip", {}, describe(person)),
      h("div.tags", {}, doubtTag(person.doubt), merging)),
  );
  const faces = person.faces.slice(0, grid.fit);
  const paint = grid.strip(row, faces, signal);
  const more = person.samples - faces.length;
  if (more) row.append(h("a.more", { href: personAddress(id), tabIndex: -1, title: "Open" }, `+${more.toLocaleString("en")}`));
  return (current) => {
    box.checked = row.classList.toggle("marked", marks.people.has(id));
    merging.hidden = !decided("merge", id);
    paint(current);
  };
}

function load() {
  const query = { text: search.value, sort: sort.value, new: fresh.checked ? 1 : 0 };
  const address = `#people?${new URLSearchParams(query)}`;
  if (!screen.hidden) history.replaceState(null, "", address);
  if (address === shown) return;
  shown = $("nav a[href^='#people']").href = address;
  const mine = (pages = new Pages("people", query));
  mine.onchange = () => {
    if (mine !== pages) return;
    $(".count", screen).textContent = count(mine.total, "person", "people");
    grid.render();
  };
  grid.column = 0;
  grid.show(mine);
}

search.oninput = debounce(load, 150);
sort.onchange = fresh.onchange = () => (load(), grid.element.focus());

/** The person `step` rows on from the one numbered `id`, who becomes the cursor's. */
export async function neighbour(id, step) {
  if (!pages) load();
  const here = await pages.load(grid.row);
  const row = here?.identity_id === id ? grid.row + step : grid.row;
  if (row < 0 || row >= pages.total) return null;
  grid.row = row;
  return pages.load(row);
}

export const people = {
  grid,
  address: () => shown ?? "#people",
  enter(query) {
    search.value = query.get("text") ?? "";
    sort.value = query.get("sort") ?? "doubt";
    fresh.checked = query.get("new") === "1";
    load();
    grid.moveTo(grid.row);
  },
  keys: () => ({ ...grid.keys(), Enter: open, " ": () => grid.face && markPerson(grid.face) }),
};
