// Talking to the server. Addresses are relative, so each carries the token, and each names the snapshot on screen.

export const snapshot = Number(document.body.dataset.snapshot);

const address = (path, query) => `${path}?${new URLSearchParams({ snapshot, ...query })}`;

export const faceAddress = ({ file, offset, size }) => address("face", { file, offset, size });

export const frameAddress = ({ file, offset }) => address("frame", { file, offset });

export const jpegAddress = (base64) => `data:image/jpeg;base64,${base64}`;

export async function request(path, query, options) {
  const response = await fetch(address(path, query), options).catch(() => {
    throw new Error(`${options?.method ? "That was not saved. " : ""}facemill review has stopped: start it again, and open its new address.`);
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export const get = async (path, query) => (await request(path, query)).json();

/** Fill a row's images in one request, which costs the browser far less than one for each. */
export async function loadFaces(faces, images, signal) {
  const places = JSON.stringify(faces.map(({ file, offset, size }) => [file, offset, size]));
  try {
    const pictures = await (await request("faces", { places }, { signal })).json();
    pictures.forEach((picture, index) => (images[index].src = jpegAddress(picture)));
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, {}, { method: "POST", headers, body: JSON.stringify({ snapshot, ...body }) })).json();
}

const PAGE = 12;
const IN_FLIGHT = 2;
const PAGES_KEPT = 100;

/** A long list on the server. Only pages still in view are fetched, so dragging the scrollbar queues nothing. */
export class Pages {
  total = null;
  /** Why the list cannot be had at all. */
  error = "";
  onchange = () => {};
  #pages = new Map();
  #loading = new Set();
  #wanted = [];

  constructor(path, query) {
    this.fetchPage = (page) => get(path, { ...query, start: page * PAGE, count: PAGE });
  }

  at(index) {
    return this.#pages.get(Math.floor(index / PAGE))?.[index % PAGE];
  }

  want(first, last) {
    const [low, high] = [Math.floor(first / PAGE), Math.floor(last / PAGE)];
    this.#wanted = Array.from({ length: high - low + 1 }, (_, step) => low + step);
    this.#wanted.push(...[high + 1, low - 1].filter((page) => page >= 0 && page * PAGE < this.total));
    this.#next();
  }

  #next() {
    for (const page of this.error ? [] : this.#wanted) {
      if (this.#loading.size < IN_FLIGHT && !this.#pages.has(page) && !this.#loading.has(page)) this.#load(page);
    }
  }

  async #load(page) {
    this.#loading.add(page);
    let answer;
    try {
      answer = await this.fetchPage(page);
    } catch (error) {
      if (this.total !== null) throw error;
      this.error = error.message;
      return this.onchange();
    } finally {
      this.#loading.delete(page);
    }
    this.total = answer.total;
    this.#pages.set(page, answer.items);
    if (this.#pages.size > PAGES_KEPT) this.#pages.delete(this.#pages.keys().next().value);
    this.onchange(answer);
    this.#next();
  }
}
