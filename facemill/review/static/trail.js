// The order in which N and P visit people. It is the list's when a person was opened, and outlasts an Apply, which
// changes people's doubt and so their place.

import { get, post } from "./api.js";
import { kept } from "./state.js";

const REACH = 200; // the server lists this many on each side
const trail = kept("trail", []);

/** The filter of the list of people. */
export const listFilter = kept("filter", {});

export const forgetTrail = () => trail.set([]);

const extend = async (id) => trail.set(await get("around", { ...listFilter.get(), id }));

export const joinTrail = (id) => (trail.get().includes(id) ? undefined : extend(id));

export const hasLeft = async (id) => trail.get().includes(id) && !(await post("present", { ids: [id] })).length;

/** The nearest person after `id`, or before it with a negative `step`, who is still in the snapshot. */
export async function neighbour(id, step) {
  const onward = () => {
    const ids = step > 0 ? trail.get() : trail.get().toReversed();
    return ids.slice(ids.indexOf(id) + 1);
  };
  await joinTrail(id);
  if (!onward().length && trail.get().length > REACH && !(await hasLeft(id))) await extend(id);
  const present = new Set(await post("present", { ids: onward() }));
  return onward().find((each) => present.has(each));
}
