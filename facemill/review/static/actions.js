// The steward's decisions. Each is given the faces that it is about, and says whose they are before it is saved.

import { get, post, snapshot } from "./api.js";
import { openDialog } from "./dialog.js";
import { count, h, sentences, toast, unique } from "./dom.js";
import { save, summarise, verbOf } from "./history.js";
import { change, clearMarks, decided, kept, marks, state } from "./state.js";

const REJECTIONS = ["Wrong person", "Not a face", "Not a live face", "Poor quality"];
const LISTED = 8;

/** Shown once the page has been loaded again. */
export const news = kept("news", "");

const listOf = (lines) =>
  h("ul", {}, lines.slice(0, LISTED).map((line) => h("li", {}, line)), lines.length > LISTED && h("li", {}, `and ${lines.length - LISTED} more`));

function decide(action, targets, { faces = [], used = marks.faces, ...options }) {
  const people = unique(faces.map((face) => face.identity_id));
  openDialog({
    title: summarise({ action, count: targets.length }),
    verb: verbOf(action),
    effect: post("effect", { action, targets, people }).then(sentences),
    faces,
    async act(why) {
      await save("decide", { action, targets, why });
      clearMarks(used);
    },
    ...options,
  });
}

const onFaces = (action, column, options) => (chosen) => {
  const faces = [...new Map(chosen.map((face) => [face[column], face])).values()];
  decide(action, faces.map((face) => face[column]), { faces, ...options });
};

const WITH_CROPS = "An original takes its other crops and its variants with it.";
const OF_SOURCES = {
  detail: "Every sample goes, whoever it shows. Rejecting is not erasing: for that, press E.",
  reasons: ["No right to use it", "Not the intended content", "Poor quality"],
};

export const rejectSamples = onFaces("reject_sample", "key", { detail: WITH_CROPS, reasons: REJECTIONS });

export const rejectTracklets = onFaces("reject_tracklet", "tracklet_id", {
  detail: "Every sample of a tracklet goes, whether or not it is shown here.",
  reasons: REJECTIONS,
});

export const split = onFaces("split", "tracklet_id", {
  detail: "These tracklets, whole, become one new person.",
  reasons: ["A different person"],
});

export const rejectSourcesOf = onFaces("reject_source", "source_id", OF_SOURCES);

export const rejectSource = (source) => decide("reject_source", [source.source_id], OF_SOURCES);

const onPeople = (action, least, options) => () =>
  marks.people.size < least
    ? toast(`First mark ${least > 1 ? "two or more people" : "a person"}: press Space in the list.`)
    : decide(action, [...marks.people.keys()], { used: marks.people, faces: [...marks.people.values()], ...options });

export const merge = onPeople("merge", 2, { detail: "They take the label of the one marked first.", reasons: ["The same person"] });

export const rejectPeople = onPeople("reject_person", 1, { reasons: REJECTIONS });

export const rejectMatching = (filter, samples, people) =>
  openDialog({
    title: `Reject ${count(samples, "selected sample")} of ${count(people, "person", "people")}`,
    detail: WITH_CROPS,
    reasons: REJECTIONS,
    verb: "Reject",
    act: (why) => save("reject-matching", { ...filter, samples, why }),
  });

/** `licences` are those that the sources have now, each with how many have it. */
function license(title, targets, licences) {
  const waiting = targets.some((id) => decided("licence", id));
  openDialog({
    title,
    effect: [
      h("p", {}, licences.some(([licence]) => licence) ? "This replaces:" : "At present:"),
      listOf(licences.map(([licence, sources]) => `${licence || "No licence"} (${count(sources, "source")})`)),
      waiting && h("p.warning", {}, "It also replaces a licence that waits to be applied."),
    ],
    label: "Licence",
    required: true,
    reasons: ["CC BY 4.0", "CC BY-SA 4.0", "CC0 1.0"],
    verb: "Record",
    act: (licence) => save("decide", { action: "licence", targets, licence }),
  });
}

export const recordLicence = (source) => license(`Record the licence of ${source.name}`, [source.source_id], [[source.licence, 1]]);

export async function recordLicences(filter) {
  const { ids, licences } = await get("licences", filter);
  if (!ids.length) return toast("No source in this list has samples.");
  license(`Record the licence of ${count(ids.length, "source")}`, ids, licences);
}

export const restore = (decision) =>
  openDialog({
    title: `Take back decision ${decision.number}`,
    detail: `${summarise(decision)}. Like any other decision, this waits for Apply.`,
    reasons: ["A mistake"],
    verb: "Restore",
    act: (why) => save("decide", { action: "restore", targets: [String(decision.number)], why }),
  });

export function reload(message = "") {
  news.set(message);
  location.reload();
}

export function apply() {
  const shown = state.pending;
  openDialog({
    title: `Apply ${count(shown.length, "decision")}`,
    effect: listOf(shown.map((decision) => `${summarise(decision)} (${decision.who})`)),
    detail: "This makes a new snapshot. Under Decisions, you can still take them back afterwards.",
    label: "",
    verb: "Apply",
    act: async () => reload((await change("apply", { numbers: shown.map(({ number }) => number) })).message),
  });
}

export const approve = (onchecked) =>
  openDialog({
    title: `Approve snapshot ${snapshot}`,
    detail: `Every check is run, with the hash of every file. If all pass, ${document.body.dataset.who} is recorded as its approver, and scheduled training may use it.`,
    label: "Note",
    verb: "Approve",
    act: async (why) => reload((await change("approve", { why }).finally(onchecked)).message),
  });
