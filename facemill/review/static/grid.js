// A list whose rows are strips of faces. The cursor is on one face, which the inspector shows.

import { loadFaces } from "./api.js";
import { DOUBTFUL, h } from "./dom.js";
import { inspect } from "./inspector.js";
import { List } from "./list.js";
import { decided, marks, toggle } from "./state.js";

export const FACE_PITCH = 84;
export const GROUP_GAP = 10;
const GUTTER = 232;
const MARGINS = 30 + 36; // a row's padding, and the count that follows its faces

export class Grid extends List {
  column = 0;
  room = 0;
  onroom = () => this.redraw();
  onpaint = () => inspect(this.face);

  /** A row's text is then above its faces. */
  get isNarrow() {
    return matchMedia("(max-width: 700px)").matches;
  }

  get face() {
    return this.item?.faces[Math.min(this.column, this.#columns - 1)];
  }

  get #columns() {
    return Math.min(this.item?.faces.length ?? 1, this.fit);
  }

  get fit() {
    return Math.max(1, Math.floor(this.room / FACE_PITCH));
  }

  resized() {
    const gutter = this.isNarrow ? 0 : GUTTER;
    const room = this.element.clientWidth - gutter - MARGINS;
    if (this.element.clientWidth && room !== this.room) {
      this.room = room;
      this.onroom();
    }
    super.resized();
  }

  /** Adds `faces` to a row, and returns the function that shows their state. */
  strip(row, faces, signal, caption) {
    const cells = faces.map((face, column) =>
      h(
        `figure.face${face.apart ? ".apart" : ""}`,
        { onpointerdown: () => (this.column = column), onclick: (event) => this.onpick(face, event) },
        h("img", { alt: face.key, draggable: false, decoding: "async" }),
        caption && h("figcaption.clip", {}, caption(face)),
      ),
    );
    row.append(h("div.faces", {}, cells));
    loadFaces(faces, row.querySelectorAll("img"), signal);
    return (current) =>
      faces.forEach((face, column) => {
        const { classList } = cells[column];
        classList.toggle("current", current && face === this.face);
        classList.toggle("marked", marks.faces.has(face.key));
        classList.toggle("rejected", decided("reject", face.key));
        classList.toggle("split", decided("split", face.key));
        classList.toggle("doubtful", face.doubt >= DOUBTFUL && !face.parent_key);
      });
  }

  onpick(face, event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) toggle(marks.faces, [[face.key, face]]);
  }

  keys() {
    const step = (columns) => () => {
      const column = Math.min(this.column, this.#columns - 1) + columns;
      const inside = column >= 0 && column < this.#columns;
      const row = inside ? this.row : this.row + columns;
      if (row < 0 || row >= this.total) return;
      this.column = inside ? column : columns > 0 ? 0 : Infinity;
      this.moveTo(row);
    };
    return { ...super.keys(), ArrowLeft: step(-1), h: step(-1), ArrowRight: step(1), l: step(1) };
  }
}
