// What an erasure would take, and the command that does it. The page itself erases nothing.

import { post } from "./api.js";
import { tell } from "./dialog.js";
import { button, count, h } from "./dom.js";

function preview({ amount, sources, unlisted, notes, command }) {
  const copy = button("Copy", "", () => navigator.clipboard.writeText(command).then(() => (copy.textContent = "Copied")));
  const row = ([origin, samples, extent]) => h("tr", {}, h("td", {}, origin), h("td", {}, extent), h("td.figure", {}, count(samples, "sample")));
  return [
    h("p", {}, h("strong", {}, `${amount} would go, from every snapshot.`), " To erase them for good, run:"),
    h("div.command", {}, h("code.mono", {}, command), copy),
    ...notes.map((note) => h("p.warning", {}, note)),
    h("table.ruled", {}, sources.map(row)),
    h("p.note", {}, unlisted > 0 && `and ${count(unlisted, "more source")}`),
  ];
}

/** For a source, or for the person with this `label` in it. */
export function showErasure(source, label) {
  const choices = [
    ["This person", "person", label],
    ["This source", "source", source.source_id],
    [`All of ${source.person}`, source.kind === "capture" ? "subject" : "person", source.person],
    [`All found for ${source.searched_name}`, "name", source.searched_name],
  ].filter(([, , value]) => value);
  const body = h("div");
  const buttons = choices.map(([title, option, value], index) =>
    button(title, "", async () => {
      buttons.forEach((each, other) => (each.ariaPressed = other === index));
      body.replaceChildren(h("p.note", {}, "Working out what would go…"));
      const shown = await post("erasure", { option, value }).then(preview, (error) => [h("p.fault", {}, error.message)]);
      if (buttons[index].ariaPressed === "true") body.replaceChildren(...shown);
    }),
  );
  tell("Erasure", h("div.erasure", {}, h("div.reasons", {}, buttons), body));
  buttons[0].onclick();
}
