// Every decision with its faces and what became of it, and the approvals. What waits comes first, then the newest.

import { restore } from "./actions.js";
import { get, jpegAddress } from "./api.js";
import { $, button, count, h } from "./dom.js";
import { redo, summarise, undo } from "./history.js";
import { state, subscribe } from "./state.js";

const AT_A_TIME = 20;
const TONES = { waiting: ".warn", applied: ".good", "partly applied": ".warn", skipped: ".bad" };
const screen = $("#decisions");
const subjects = new Map();
let listed = AT_A_TIME;
let drawnFor = "";

const byline = ({ who, when }) => `${who}, ${new Date(when).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}`;

const card = (record, title, tag, body, control) =>
  h("section.card.decision", {},
    h("div", {}, tag, " ", h("strong", {}, title), record.why && ` · ${record.why}`, body),
    h("span.note", {}, byline(record)),
    control);

/** Its sources and faces, which are fetched once. */
function subjectOf({ number, samples }) {
  if (!subjects.has(number)) {
    const subject = h("div.subject");
    subjects.set(number, subject);
    get("decision", { number }).then(({ sources, pictures }) =>
      subject.append(
        h("p.note", {}, [`Decision ${number}`, samples > 0 && count(samples, "sample"), sources].filter(Boolean).join(" · ")),
        ...pictures.map((picture) => h("img", { src: jpegAddress(picture), alt: "" })),
      ),
    );
  }
  return subjects.get(number);
}

function controlOf(decision) {
  if (decision.state === "waiting") return button("Undo", "", () => undo(decision));
  if (decision.state === "undone") return button("Redo", "", () => redo(decision));
  if (state.pending.some(({ restores }) => restores === decision.number)) return h("span.tag.warn", {}, "to restore");
  return decision.can_restore && button("Restore", "", () => restore(decision));
}

const decisionCard = (decision) =>
  card(decision, summarise(decision), h(`span.tag${TONES[decision.state] ?? ""}`, {}, decision.state),
    [decision.note && h("p.warning", {}, decision.note), subjectOf(decision)], controlOf(decision));

const approvalCard = (approval) =>
  card(approval, `Snapshot ${approval.snapshot}`, h("span.tag.good", {}, "approved"), h("div.note.mono", {}, approval.sha256));

async function draw() {
  const asked = JSON.stringify([state, listed]);
  if (screen.hidden || asked === drawnFor) return;
  drawnFor = asked;
  const records = [...(await get("decisions")), ...state.approvals];
  if (asked !== drawnFor) return;
  records.sort((a, b) => (b.state === "waiting") - (a.state === "waiting") || new Date(b.when) - new Date(a.when));
  const hint = state.pending.length ? "Those that wait are saved, and can be undone until you apply them." : "None is waiting.";
  $(".summary", screen).replaceChildren(
    h("header", {}, h("h1", {}, "Decisions"), h("p.note", {}, hint)),
    ...records.slice(0, listed).map((record) => (record.action ? decisionCard : approvalCard)(record)),
    h("footer", {}, records.length > listed && button("Show earlier ones", "", () => ((listed += AT_A_TIME), draw()))),
  );
}

subscribe(draw);

export const decisions = { enter: () => ((drawnFor = ""), draw()), keys: () => ({}) };
