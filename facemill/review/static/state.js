// What every screen shares: the decisions that wait, and what the steward has marked.

import { get, post } from "./api.js";

export const state = { pending: [], approvals: [], newest: 0, gone: false };

/** Each maps an id to a face that stands for it. */
export const marks = { people: new Map(), faces: new Map() };

const listeners = [];
const targetsByNumber = new Map();
let targets = new Set();
let received = "";
let changes = 0;

export const subscribe = (listener) => listeners.push(listener);

export const notify = () => listeners.forEach((listener) => listener());

async function loadTargets({ number, action }) {
  if (!targetsByNumber.has(number)) {
    const { ids, keys } = await get("targets", { number });
    const fate = action === "split" ? "split" : "reject";
    targetsByNumber.set(number, [...ids.map((id) => `${action} ${id}`), ...keys.map((key) => `${fate} ${key}`)]);
  }
}

async function receive({ outcome, ...news }) {
  if (received === JSON.stringify(news)) return outcome;
  received = JSON.stringify(news);
  Object.assign(state, news);
  notify();
  try {
    if (!state.gone) await Promise.all(state.pending.map(loadTargets));
  } catch {
    received = ""; // the change itself is saved, and the next refresh tries again
  }
  targets = new Set(state.pending.flatMap(({ number }) => targetsByNumber.get(number) ?? []));
  notify();
  return outcome;
}

export async function refresh() {
  const before = changes;
  const news = await get("state");
  if (before === changes) await receive(news); // otherwise it is older than the answer to a change
}

export async function change(path, body) {
  const news = await post(path, body);
  changes += 1;
  return receive(news);
}

/** Whether a waiting decision is to `reject` or `split` a sample's key, or has this action and target. */
export const decided = (action, id) => targets.has(`${action} ${id}`);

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

/** A value that belongs to this tab, and outlasts a reload. */
export const kept = (name, initial) => ({
  get: () => JSON.parse(sessionStorage.getItem(name)) ?? initial,
  set: (value) => sessionStorage.setItem(name, JSON.stringify(value)),
});
