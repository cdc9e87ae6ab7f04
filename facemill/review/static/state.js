// What every screen shares: the decisions that wait, and what the steward has marked.

import { get, post } from "./api.js";

export const state = { pending: [], approvals: [], newest: 0, gone: false };

/** Each maps an id to a face that stands for it. */
export const marks = { people: new Map(), faces: new Map() };

const listeners = [];
let targets = new Set();
let received = "";
let changes = 0;

export const subscribe = (listener) => listeners.push(listener);

export const notify = () => listeners.forEach((listener) => listener());

function receive({ message, ...news }) {
  if (received !== JSON.stringify(news)) {
    received = JSON.stringify(news);
    Object.assign(state, news);
    targets = new Set(state.pending.flatMap(({ action, targets }) => targets.map((id) => `${action} ${id}`)));
    notify();
  }
  return message;
}

export async function refresh() {
  const before = changes;
  const news = await get("state");
  if (before === changes) receive(news); // otherwise it is older than the answer to a change
}

export async function change(path, body) {
  const news = await post(path, body);
  changes += 1;
  return receive(news);
}

export const decided = (action, id) => targets.has(`${action} ${id}`);

/** `crops` are the keys of the face's originals: rejecting one takes them all, and their variants. */
export const isRejected = (face) =>
  [face.key, ...(face.crops ?? [])].some((key) => decided("reject_sample", key)) ||
  decided("reject_tracklet", face.tracklet_id) ||
  decided("reject_source", face.source_id);

/** Mark all of `entries`, or unmark them if all are marked. */
export function toggle(map, entries) {
  const all = entries.every(([id]) => map.has(id));
  for (const [id, face] of entries) all ? map.delete(id) : map.set(id, face);
  notify();
}

export function clearMarks(...maps) {
  for (const map of maps) map.clear();
  notify();
}
