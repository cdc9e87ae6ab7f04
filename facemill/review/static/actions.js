// The steward's decisions. Each acts on the marked faces, or with none marked, on the face under the cursor.

import { get, snapshot } from "./api.js";
import { openDialog } from "./dialog.js";
import { count, nameOf, toast, unique } from "./dom.js";
import { change, clearMarks, marks, state } from "./state.js";

const REJECTIONS = ["Wrong person", "Not a face", "Not a live face", "Poor quality"];
const NOUNS = {
  reject_sample: ["Reject", "sample"],
  reject_tracklet: ["Reject", "tracklet"],
  reject_source: ["Reject", "source"],
  split: ["Split off", "tracklet"],
  merge: ["Merge", "person", "people"],
  licence: ["Record the licence of", "source"],
};

export function summarise({ action, targets }) {
  const [verb, ...nouns] = NOUNS[action];
  return `${verb} ${count(targets.length, ...nouns)}`;
}

async function record(decision, used = marks.faces) {
  await change("decide", decision);
  clearMarks(used);
  toast(`Saved: ${summarise(decision).toLowerCase()}. Press U to undo.`);
}

const decide = (decision, { used, ...options }) =>
  openDialog({
    title: summarise(decision),
    verb: NOUNS[decision.action][0],
    act: (why) => record({ ...decision, why }, used),
    ...options,
  });

const chosen = (face) => (marks.faces.size ? [...marks.faces.values()] : [face]);

const oneOfEach = (faces, column) => [...new Map(faces.map((face) => [face[column], face])).values()];

const onFaces = (action, column, options) => (face) => {
  const faces = oneOfEach(chosen(face), column);
  decide({ action, targets: faces.map((each) => each[column]) }, { faces, ...options });
};

export const rejectSamples = onFaces("reject_sample", "key", {
  detail: "An original takes its other crops and its variants with it.",
  reasons: REJECTIONS,
});

export const rejectTracklets = onFaces("reject_tracklet", "tracklet_id", {
  detail: "Every sample of a tracklet goes, whether or not it is shown here.",
  reasons: REJECTIONS,
});

export const split = onFaces("split", "tracklet_id", {
  detail: "These tracklets, whole, become one new person.",
  reasons: ["A different person"],
});

export const rejectSources = (targets, name = "", faces = []) =>
  decide({ action: "reject_source", targets }, {
    faces,
    detail: `Every sample of ${name || "the source"} goes, whoever it shows. To honour a request for erasure, use facemill erase.`,
    reasons: ["No right to use it", "Not the intended content", "Poor quality"],
  });

export const rejectSourcesOf = (face) =>
  rejectSources(unique(chosen(face).map((each) => each.source_id)), "", oneOfEach(chosen(face), "source_id"));

export function merge() {
  if (marks.people.size < 2) return toast("To merge, first mark two or more people: press Space on each in the list.");
  decide({ action: "merge", targets: [...marks.people.keys()] }, {
    used: marks.people,
    faces: [...marks.people.values()],
    detail: "They take the label of the one marked first.",
    reasons: ["The same person"],
  });
}

export async function rejectPeople() {
  const sheets = await Promise.all([...marks.people.keys()].map((id) => get("person", { id })));
  const faces = sheets.flatMap(({ sections }) => sections.flatMap(({ groups }) => groups.flat()));
  decide({ action: "reject_tracklet", targets: unique(faces.map((face) => face.tracklet_id)) }, {
    used: marks.people,
    faces: [...marks.people.values()],
    title: `Reject ${count(sheets.length, "person", "people")}`,
    detail: `Every tracklet of theirs goes: ${count(faces.length, "sample")}.`,
    reasons: REJECTIONS,
  });
}

export const recordLicence = (source) =>
  openDialog({
    title: "Record a licence",
    detail: nameOf(source),
    label: "Licence",
    required: true,
    reasons: ["CC BY 4.0", "CC BY-SA 4.0", "CC0 1.0"],
    verb: "Record",
    act: (licence) => record({ action: "licence", targets: [source.source_id], licence }),
  });

export async function undo(decision = state.pending.findLast(({ who }) => who === document.body.dataset.who)) {
  if (!decision) return toast("You have no decision to undo.");
  await change("undo", { number: decision.number });
  toast(`Undone: ${summarise(decision).toLowerCase()}.`);
}

export function reload(message = "") {
  sessionStorage.setItem("message", message);
  location.reload();
}

export const apply = () =>
  openDialog({
    title: `Apply ${count(state.pending.length, "decision")}`,
    detail: "This makes a new snapshot. After that they cannot be undone.",
    label: "",
    verb: "Apply",
    act: async () => reload(await change("apply")),
  });

export const approve = () =>
  openDialog({
    title: `Approve snapshot ${snapshot}`,
    detail: `Every check is run, with the hash of every file. If all pass, ${document.body.dataset.who} is recorded as its approver, and scheduled training may use it.`,
    label: "Note",
    verb: "Approve",
    act: async (why) => reload(await change("approve", { why })),
  });
