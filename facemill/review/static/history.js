// Saving, undoing and redoing. Each tab undoes only what was done in it.

import { count, toast } from "./dom.js";
import { change, kept, state } from "./state.js";

const NOUNS = {
  reject_sample: ["Reject", "sample"],
  reject_tracklet: ["Reject", "tracklet"],
  reject_person: ["Reject", "person", "people"],
  reject_source: ["Reject", "source"],
  split: ["Split off", "tracklet"],
  merge: ["Merge", "person", "people"],
  distinct: ["Keep apart", "person", "people"],
  licence: ["Record the licence of", "source"],
  restore: ["Restore"],
};

/** Each step is `{number}` of a decision, or the `{mark}` that dismissed a finding. */
const [done, undone] = [kept("done", []), kept("undone", [])];

export const verbOf = (action) => NOUNS[action][0];

export function summarise({ action, count: targets, samples, where, licence, restores }) {
  const [verb, ...nouns] = NOUNS[action];
  if (restores) return `Take back decision ${restores}`;
  if (where) return `${verb} ${count(samples, "sample")} selected by ${where}`;
  return `${verb} ${count(targets, ...nouns)}${licence ? `: ${licence}` : ""}`;
}

const waiting = (number) => state.pending.find((decision) => decision.number === number);

const push = (stack, step) => stack.set([...stack.get(), step]);

function pop(stack, holds) {
  const steps = stack.get().filter(holds);
  const last = steps.pop();
  stack.set(steps);
  return last;
}

function saved(number) {
  push(done, { number });
  toast(`Saved. ${waiting(number) ? summarise(waiting(number)) : "It is applied already"}. Press U to undo.`);
}

export async function save(path, body) {
  saved((await change(path, body)).number);
  undone.set([]);
}

export async function dismiss(mark, dismissed = true) {
  await change("dismiss", { mark, dismissed });
  push(dismissed ? done : undone, { mark });
  toast(dismissed ? "Dismissed. Press U to undo." : "The finding is back.");
}

async function stepBack(step = pop(done, ({ number, mark }) => mark || waiting(number))) {
  if (!step) return toast("Nothing that you did in this tab can be undone. Decisions lists them all.");
  if (step.mark) return dismiss(step.mark, false);
  const decision = waiting(step.number);
  await change("undo", { number: step.number });
  push(undone, { number: step.number });
  toast(`Undone. ${summarise(decision)}. Press Shift+U to redo.`);
}

async function stepForward(step = pop(undone, Boolean)) {
  if (!step) return toast("There is nothing to redo in this tab.");
  if (step.mark) return dismiss(step.mark);
  undone.set(undone.get().filter(({ number }) => number !== step.number));
  saved((await change("redo", { number: step.number })).number);
}

const announced = (revise) => (step) => revise(step).then(() => dispatchEvent(new Event("revised")));

export const [undo, redo] = [stepBack, stepForward].map(announced);
