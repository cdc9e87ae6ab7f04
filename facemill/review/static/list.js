// A list of equal rows that draws only those in view, with a cursor.

import { h } from "./dom.js";
import { subscribe } from "./state.js";

const SPARE_ROWS = 3;
const MAX_HEIGHT = 8_000_000; // browsers cap an element's height, so the scrollbar of a longer list is scaled

export class List {
  row = 0;
  /** Shown when there are no rows. */
  empty = [];
  onpaint = () => {};
  #source = { total: null };
  #drawn = new Map();
  #top = 0;
  #scrollTop = 0;

  /** `draw(row, item, signal)` fills a row, and returns a function that shows its state. `signal` ends with the row.
   * `measureRow()` gives the height of a row at the present width. */
  constructor(element, measureRow, draw) {
    Object.assign(this, { element, measureRow, draw, rowHeight: 1 });
    this.rows = h("div.rows");
    this.spacer = h("div");
    this.message = h("p.empty");
    element.append(h("div.stage", {}, this.rows), this.message, this.spacer);
    element.addEventListener("scroll", () => {
      if (element.scrollTop === this.#scrollTop || !element.clientHeight) return;
      this.#scrollTop = element.scrollTop;
      this.#top = element.scrollTop * this.#scale;
      this.render();
    });
    element.addEventListener("wheel", (event) => {
      if (this.#scale === 1 || event.ctrlKey) return;
      event.preventDefault();
      this.scrollTo(this.#top + event.deltaY);
    }, { passive: false });
    new ResizeObserver(() => this.resized()).observe(element);
    subscribe(() => this.paint());
  }

  get item() {
    return this.#source.at?.(this.row);
  }

  get total() {
    return this.#source.total ?? 0;
  }

  /** Those that are whole on the screen. */
  get rowsInView() {
    const first = Math.ceil(this.#top / this.rowHeight);
    const end = Math.min(this.total, Math.floor((this.#top + this.element.clientHeight) / this.rowHeight));
    return Array.from({ length: end - first }, (_, step) => first + step);
  }

  get #range() {
    return Math.max(0, this.total * this.rowHeight - this.element.clientHeight);
  }

  get #scale() {
    return this.total * this.rowHeight > MAX_HEIGHT ? this.#range / (MAX_HEIGHT - this.element.clientHeight) : 1;
  }

  /** `source` has `total` and `at(index)`, and may have `want(first, last)`. */
  show(source) {
    this.#source = source;
    this.row = this.#top = 0;
    this.redraw();
  }

  resized() {
    this.scrollTo(this.#top);
  }

  redraw() {
    for (const index of this.#drawn.keys()) this.#erase(index);
    this.scrollTo(this.#top);
  }

  scrollTo(top) {
    if (!this.element.clientHeight) return;
    const stretch = this.measureRow() / this.rowHeight;
    if (stretch !== 1) for (const index of this.#drawn.keys()) this.#erase(index);
    this.rowHeight = this.measureRow();
    this.#top = Math.max(0, Math.min(top * stretch, this.#range));
    this.render();
    this.element.scrollTop = this.#top / this.#scale;
    this.#scrollTop = this.element.scrollTop;
  }

  render() {
    if (!this.element.clientHeight) return;
    const { rowHeight, element } = this;
    this.spacer.style.height = `${Math.min(this.total * rowHeight, MAX_HEIGHT)}px`;
    this.message.hidden = this.total > 0;
    if (!this.total) this.message.replaceChildren(...(this.#source.total === null ? [this.#source.error || "Loading…"] : this.empty));
    const first = Math.max(0, Math.floor(this.#top / rowHeight) - SPARE_ROWS);
    const last = Math.min(this.total - 1, Math.floor((this.#top + element.clientHeight) / rowHeight) + SPARE_ROWS);
    this.#source.want?.(first, Math.max(first, last));
    for (const [index, { item }] of this.#drawn) {
      if (index < first || index > last || (!item && this.#source.at(index))) this.#erase(index);
    }
    for (let index = first; index <= last; index++) {
      if (!this.#drawn.has(index)) this.#add(index);
      this.#drawn.get(index).row.style.top = `${(index - first) * rowHeight}px`;
    }
    this.rows.style.transform = `translateY(${Math.round(first * rowHeight - this.#top)}px)`;
    this.paint();
  }

  paint() {
    for (const [index, { row, paint }] of this.#drawn) {
      row.classList.toggle("current", index === this.row);
      paint?.(index === this.row);
    }
    if (this.element.clientHeight) this.onpaint();
  }

  moveTo(row) {
    this.row = Math.max(0, Math.min(row, this.total - 1));
    const top = this.row * this.rowHeight;
    this.scrollTo(Math.min(top, Math.max(this.#top, top + this.rowHeight - this.element.clientHeight)));
  }

  /** Move the cursor, and bring its row to the top. */
  jumpTo(row) {
    this.moveTo(row);
    this.scrollTo(this.row * this.rowHeight);
  }

  keys() {
    const step = (rows) => () => this.moveTo(this.row + rows);
    const page = Math.floor(this.element.clientHeight / this.rowHeight);
    return {
      ArrowUp: step(-1), k: step(-1), ArrowDown: step(1), j: step(1),
      PageUp: step(-page), PageDown: step(page), Home: step(-Infinity), End: step(Infinity),
    };
  }

  #add(index) {
    const item = this.#source.at(index);
    const row = h("div.row", { onpointerdown: () => ((this.row = index), this.paint()) });
    row.style.height = `${this.rowHeight}px`;
    row.dataset.index = index;
    const loading = new AbortController();
    this.#drawn.set(index, { row, item, loading, paint: item && this.draw(row, item, loading.signal) });
    this.rows.append(row);
  }

  #erase(index) {
    const { row, loading } = this.#drawn.get(index);
    loading.abort();
    row.remove();
    this.#drawn.delete(index);
  }
}
