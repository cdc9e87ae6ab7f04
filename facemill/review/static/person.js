// One person's contact sheet.

import { get, post } from "./api.js";
import { $, changeTag, clock, count, doubtTag, h, toast } from "./dom.js";
import { FACE_PITCH, GROUP_GAP, Grid } from "./grid.js";
import { describe, listAddress, personAddress, progressText, returnTo } from "./people.js";
import { clearMarks, marks, toggle } from "./state.js";
import { hasLeft, joinTrail, neighbour } from "./trail.js";

const screen = $("#person");
const grid = new Grid($(".list", screen), () => (grid.isNarrow ? 152 : 108), draw);
let shown = null;
let wanted = "";
let anchor = null;

const mark = (faces) => toggle(marks.faces, faces.map((face) => [face.key, face]));

function caption(face) {
  if (face.variant !== "original") return face.variant;
  const time = face.section.has_time ? clock(face.time_s) : "";
  const spectrum = shown.spectra > 1 || face.spectrum !== "visible" ? face.spectrum : "";
  return (face.crops.length > 1 && face.key !== face.crops[0] && !spectrum ? face.crop : spectrum || time) || face.pose;
}

function titleOf({ has_time, name, faces }) {
  if (!has_time) return name ? name[0].toUpperCase() + name.slice(1) : "Photos";
  return `${clock(faces[0].time_s)} to ${clock(faces.at(-1).time_s)}`;
}

function draw(row, { section, faces, first }, signal) {
  const box = h("input", { type: "checkbox", tabIndex: -1, ariaLabel: "Mark all of these", onchange: () => mark(section.faces) });
  row.classList.toggle("first", first);
  row.classList.toggle("opens-source", first && Boolean(section.heading));
  row.append(
    h("div.gutter", {}, first && [
      box,
      section.heading && h("div.title.clip", { title: section.heading }, section.heading),
      h("div.clip", {}, titleOf(section)),
      section.has_time && h("div.note.clip.mono", {}, section.name),
      h("div.tags", {}, doubtTag(section.doubt), h("span.note", {}, count(section.faces.length, "sample"))),
    ]),
  );
  const paint = grid.strip(row, faces, signal, caption);
  return (current) => {
    box.checked = first && section.faces.every((face) => marks.faces.has(face.key));
    paint(current);
  };
}

/** Wrap each section to the width, keeping a group on one line where it fits, and put the cursor on `key`. */
function layOut(key) {
  const lines = [];
  for (const section of shown.sections) {
    const gap = section.groups.length < section.faces.length ? GROUP_GAP : 0;
    let used = Infinity;
    for (const group of section.groups) {
      group.forEach((face, place) => {
        const needed = place ? FACE_PITCH : gap + group.length * FACE_PITCH;
        if (used + needed > grid.room) {
          lines.push({ section, faces: [], first: used === Infinity });
          used = 0;
        }
        face.apart = gap > 0 && used > 0 && place === 0;
        used += FACE_PITCH + (face.apart ? gap : 0);
        lines.at(-1).faces.push(face);
      });
    }
  }
  grid.show({ total: lines.length, at: (index) => lines[index] });
  const row = Math.max(0, lines.findIndex((line) => line.faces.some((face) => face.key === key)));
  grid.column = Math.max(0, lines[row].faces.findIndex((face) => face.key === key));
  grid.moveTo(row);
}

grid.onroom = () => shown && layOut(grid.face?.key);

grid.onpick = (face, event) => {
  const [from, to] = [shown.faces.indexOf(anchor), shown.faces.indexOf(face)].sort((a, b) => a - b);
  if (event.shiftKey && from >= 0) mark(shown.faces.slice(from, to + 1));
  else if (event.ctrlKey || event.metaKey || event.shiftKey) mark([face]);
  anchor = face;
};

async function step(rows) {
  const next = await neighbour(wanted, rows);
  if (next) location.replace(personAddress(next));
  else toast(rows > 0 ? "That was the last person." : "This is the first person.");
}

const back = () => (location.hash = listAddress());

function drawChecked(progress) {
  $(".check", screen).firstChild.textContent = shown.checked ? "✓ Checked " : "Check ";
  $(".checked-count", screen).textContent = progressText(progress);
}

/** Check this person and go on to the next, or take the mark away. */
async function check() {
  const person = shown;
  if (!person) return;
  const progress = await post("check", { ids: [person.identity_id], checked: !person.checked });
  person.checked = !person.checked;
  if (person !== shown) return;
  drawChecked(progress);
  if (person.checked) await step(1);
}

/** Decisions may have taken all of the person's faces, and the review then goes on with the next. */
async function leave(id, error) {
  if (!(await hasLeft(id))) throw (back(), error);
  const next = await neighbour(id, 1);
  location.replace(next ? personAddress(next) : listAddress());
}

$(".check", screen).onclick = check;
$(".back", screen).onclick = back;
$(".previous", screen).onclick = () => step(-1);
$(".next", screen).onclick = () => step(1);

export const person = {
  grid,
  async enter(query) {
    const id = (wanted = query.get("id"));
    shown = null;
    grid.show({ total: null });
    const found = await get("person", { id }).catch((error) => leave(id, error));
    if (!found || id !== wanted) return;
    returnTo(found.identity_id);
    for (const section of found.sections) {
      section.faces = section.groups.flat();
      for (const face of section.faces) face.section = section;
    }
    const faces = found.sections.flatMap((section) => section.faces);
    shown = { ...found, faces, spectra: new Set(faces.map((face) => face.spectrum)).size };
    $(".name", screen).textContent = found.source.name;
    drawChecked(found.progress);
    $(".count", screen).replaceChildren(`${describe(found)} · `, h("span.mono", {}, found.identity_id), " ", changeTag(found.change));
    grid.resized();
    layOut(query.get("key"));
    await joinTrail(id);
  },
  keys: () => ({
    ...grid.keys(),
    " ": (event) => grid.face && mark(event.shiftKey ? grid.face.section.faces : [grid.face]),
    c: check,
    n: () => step(1),
    p: () => step(-1),
    Escape: () => (marks.faces.size ? clearMarks(marks.faces) : back()),
  }),
};
