// The list of people, a strip of faces for each.

import { rejectMatching } from "./actions.js";
import { Pages, post } from "./api.js";
import { $, changeTag, count, debounce, doubtTag, fillForm, h, readForm, toast } from "./dom.js";
import { Grid } from "./grid.js";
import { decided, marks, toggle } from "./state.js";
import { forgetTrail, listFilter } from "./trail.js";

const screen = $("#people");
const [form, selection] = [$("form", screen), $(".selection", screen)];
const grid = new Grid($(".list", screen), () => (grid.isNarrow ? 172 : 100), draw);
let pages;
let cameFrom = "";

export const personAddress = (id, key = "") => `#person?${new URLSearchParams({ id, key })}`;

export const listAddress = () => `#people?${new URLSearchParams(listFilter.get())}`;

export const describe = (person) =>
  [
    (person.matching === null ? "" : `${person.matching} of `) + count(person.samples, "sample"),
    person.sources === 1 && person.source.has_time ? count(person.tracklets, "tracklet") : count(person.sources, "source"),
    person.splits.join(" and "),
  ].join(" · ");

export const progressText = ({ checked, people }) => `${checked.toLocaleString("en")} of ${people.toLocaleString("en")} checked`;

const markPerson = (face) => toggle(marks.people, [[face.identity_id, face]]);

const open = () => grid.face && (location.hash = personAddress(grid.face.identity_id, grid.face.key));

function draw(row, person, signal) {
  const id = person.identity_id;
  const box = h("input", { type: "checkbox", tabIndex: -1, ariaLabel: `Mark ${id}`, onchange: () => markPerson(person.faces[0]) });
  const [merging, checked] = [h("span.tag.good", {}, "to merge"), h("span.tag.good.checked", { title: "Checked" }, "✓")];
  row.ondblclick = (event) => event.target !== box && open();
  row.append(
    h("div.gutter", {}, box,
      h("a.title.clip", { href: personAddress(id), tabIndex: -1, title: person.source.name }, person.source.name),
      h("div.note.clip.mono", {}, id),
      h("div.note.clip", {}, describe(person)),
      h("div.tags", {}, checked, merging, changeTag(person.change), doubtTag(person.doubt))),
  );
  const faces = person.faces.slice(0, grid.fit);
  const paint = grid.strip(row, faces, signal);
  const more = (person.matching ?? person.samples) - faces.length;
  if (more) row.append(h("a.more", { href: personAddress(id), tabIndex: -1, title: "Open" }, `+${more.toLocaleString("en")}`));
  return (current) => {
    box.checked = row.classList.toggle("marked", marks.people.has(id));
    merging.hidden = !decided("merge", id);
    checked.hidden = !person.checked;
    paint(current);
  };
}

function drawTotals(totals, filter) {
  const sources = totals.sources > 0 && h("a", { href: `#sources?${new URLSearchParams({ text: filter.text })}` }, `See the ${count(totals.sources, "source")} with that text.`);
  grid.empty = ["No one matches.", sources && " ", sources].filter(Boolean);
  $(".count", screen).textContent = count(totals.total, "person", "people");
  $(".checked-count", screen).textContent = progressText(totals);
  Object.assign($(".reject", screen), {
    hidden: !totals.matching,
    textContent: `Reject ${count(totals.matching ?? 0, "selected sample")}`,
    onclick: () => rejectMatching(filter, totals.matching, totals.total),
  });
}

/** The cursor goes to `row`, or else to the person just left, or else to the first who is not checked. */
function load(row) {
  const filter = readForm(form);
  listFilter.set(filter);
  forgetTrail();
  if (!screen.hidden) history.replaceState(null, "", listAddress());
  const mine = (pages = new Pages("people", { ...filter, at: cameFrom }));
  let placed = false;
  mine.onchange = (totals) => {
    if (mine !== pages) return;
    if (totals) drawTotals(totals, filter);
    if (placed || !totals) return grid.render();
    placed = true;
    grid.jumpTo(row ?? totals.resume);
  };
  cameFrom = "";
  grid.column = 0;
  $(".reject", screen).hidden = true;
  grid.show(mine);
}

async function check(rows, checked) {
  const people = rows.map((row) => pages.at(row)).filter(Boolean);
  if (!people.length) return;
  const progress = await post("check", { ids: people.map((person) => person.identity_id), checked });
  for (const person of people) person.checked = checked;
  $(".checked-count", screen).textContent = progressText(progress);
  if (rows.length > 1) toast(`Checked ${count(people.length, "person", "people")}.`);
  if (listFilter.get().progress) load(rows[0]);
  else if (rows.length > 1) grid.jumpTo(rows.at(-1) + 1);
  else if (grid.row === rows[0]) grid.moveTo(grid.row + checked);
  else grid.paint();
}

const checkOne = () => check([grid.row], !grid.item?.checked);
const checkScreen = () => check(grid.rowsInView, true);

const loadSoon = debounce(load, 150);
form.elements.text.oninput = () => loadSoon();
form.onchange = ({ target }) => {
  if (target.name === "text") return;
  load();
  if (target.matches("select, [type=checkbox]")) grid.element.focus();
};
form.onsubmit = (event) => event.preventDefault();
$(".select", screen).onclick = () => (selection.hidden = !selection.hidden);
$(".check", screen).onclick = checkOne;
$(".check-screen", screen).onclick = checkScreen;

export const returnTo = (id) => (cameFrom = id);

export const people = {
  grid,
  enter(query) {
    fillForm(form, query);
    selection.hidden = ![...selection.elements].some(({ name }) => query.has(name));
    load();
  },
  keys: () => ({
    ...grid.keys(),
    Enter: open,
    " ": () => grid.face && markPerson(grid.face),
    c: (event) => (event.shiftKey ? checkScreen() : checkOne()),
  }),
};
