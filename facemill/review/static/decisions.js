// The decisions that wait to be applied, and the approvals so far.

import { summarise, undo } from "./actions.js";
import { $, button, h } from "./dom.js";
import { state, subscribe } from "./state.js";

const screen = $("#decisions");

const byline = ({ who, when }) => `${who}, ${new Date(when).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}`;

const card = (record, title, ids, control) =>
  h("section.card.decision", {},
    h("div", {},
      h("strong", {}, title), record.why && ` · ${record.why}`,
      h("div.note.mono.clip", {}, ids.slice(0, 8).join(", "))),
    h("span.note", {}, byline(record)),
    control);

function draw() {
  if (screen.hidden) return;
  const hint = state.pending.length
    ? "These are saved, and can be undone until you apply them."
    : "None is waiting. Reject, split or merge under People. The command facemill log lists those already applied.";
  $(".summary", screen).replaceChildren(
    h("header", {}, h("h1", {}, "Decisions"), h("p.note", {}, hint)),
    ...state.pending.toReversed().map((decision) => {
      const title = summarise(decision) + (decision.licence ? `: ${decision.licence}` : "");
      return card(decision, title, decision.targets, button("Undo", "", () => undo(decision)));
    }),
    ...state.approvals.toReversed().map((approval) =>
      card(approval, `Snapshot ${approval.snapshot}`, [approval.sha256], h("span.tag.good", {}, "Approved")),
    ),
  );
}

subscribe(draw);

export const decisions = { enter: draw, keys: () => ({}) };
