// What link and audit have found, one at a time, with its two sides next to each other.

import { get, loadFaces } from "./api.js";
import { $, button, count, h, sentences } from "./dom.js";
import { dismiss, save } from "./history.js";
import { describe, personAddress } from "./people.js";
import { change } from "./state.js";

const FACES = 12;
const AUDIT_POLL_MS = 1000;
const screen = $("#findings");
let shown = null;
let place = 0;
let asked = 0;

const decide = (action, targets, why) => save("decide", { action, targets, why });
const labels = ({ sides }) => sides.map((side) => side.identity_id);
const keep = ({ mark }) => dismiss(mark);
const reject = (why) => ({ keys }) => decide("reject_sample", keys.slice(-1), why);

const KINDS = {
  same_person: {
    question: "Are these one person?",
    same: ["Same: merge them", (finding) => decide("merge", labels(finding), "The same person")],
    different: ["Different: keep them apart", (finding) => decide("distinct", labels(finding), "Different people")],
  },
  wrong_label: {
    question: "Does the left picture show the person on the right, whose label it has?",
    same: ["Same: keep it", keep],
    different: ["Different: reject it", reject("Wrong person")],
  },
  near_duplicate: {
    question: "Are these one picture?",
    same: ["Same: reject the right one", reject("A near-duplicate")],
    different: ["Different: keep both", keep],
  },
};

function side(person) {
  const faces = person.faces.slice(0, FACES);
  const images = faces.map((face) => h("img", { alt: face.key }));
  loadFaces(faces, images, new AbortController().signal);
  return h("section.card.half.side", {},
    h("h2", {}, h("a", { href: personAddress(person.identity_id) }, person.source.name)),
    h("p.note", {}, h("span.mono", {}, person.identity_id), ` · ${describe(person)}`),
    h("div.pictures", {}, images));
}

function drawAudit({ running, share, error, snapshot }) {
  $(".audit", screen).disabled = running;
  $(".audit-state", screen).textContent = running
    ? `Auditing: ${Math.round(100 * share)}%. You can go on working.`
    : error || (snapshot ? `Snapshot ${snapshot} has been audited.` : "An audit also finds wrong labels and near-duplicates. It embeds every face.");
}

async function followAudit() {
  const audit = await get("audit");
  drawAudit(audit);
  if (audit.running) setTimeout(followAudit, AUDIT_POLL_MS);
  else if (audit.snapshot && !shown) load(); // a finding that is being judged stays where it is
}

async function load(start = place) {
  const mine = ++asked;
  shown = null;
  const { total, finding, audit, place: found } = await get("finding", { start });
  if (mine !== asked) return;
  [shown, place] = [finding && { ...finding, total }, found];
  drawAudit(audit);
  $(".count", screen).textContent = finding ? `${place + 1} of ${count(total, "finding")}` : "";
  if (!finding) return $(".summary", screen).replaceChildren(h("p.card.note", {}, "No finding is left to settle."));
  const { question, same, different } = KINDS[finding.kind];
  $(".summary", screen).replaceChildren(
    h("header", {}, h("h1", {}, question), h("p.note", {}, finding.evidence), sentences(finding.effect)),
    ...finding.sides.map(side),
    h("footer.answers", {},
      button(same[0], "S", answer("same"), ".primary"),
      button(different[0], "D", answer("different")),
      button("Skip", "N", skip(1)),
      button("Back", "P", skip(-1), ".quiet")),
  );
}

const answer = (which) => async () => {
  const finding = shown;
  if (!finding) return;
  shown = null; // so that a second press is not taken for the next one's answer
  await KINDS[finding.kind][which][1](finding).finally(load);
};

const skip = (step) => () => shown && load((place + step + shown.total) % shown.total);

$(".audit", screen).onclick = () => change("audit").then(followAudit);
addEventListener("revised", () => screen.hidden || load());

export const findings = {
  enter: () => load().then(() => $(".audit", screen).disabled && followAudit()),
  keys: () => ({ s: answer("same"), d: answer("different"), n: skip(1), p: skip(-1) }),
};
