// The one dialog: what is about to be done, and why.

import { faceAddress } from "./api.js";
import { $, button, h } from "./dom.js";

const dialog = $("#dialog");
const lastReason = new Map();

export const isAsking = () => dialog.open;

export const thumbnails = (faces, most) =>
  faces.slice(0, most).map((face) => h("img", { src: faceAddress(face), alt: face.key }));

function open(...children) {
  dialog.replaceChildren(...children);
  dialog.showModal();
}

export const tell = (title, body) =>
  open(h("h2", {}, title), body, h("footer", {}, button("Close", "Esc", () => dialog.close())));

/** Ask for a line of text, then `act(text)`. The dialog stays, with the cause, if that fails. */
export function openDialog({ title, detail, faces = [], label = "Why", reasons = [], verb, required = false, act }) {
  const input = h("input", { value: lastReason.get(verb) ?? "", maxLength: 500, autofocus: true, autocomplete: "off", required });
  const fault = h("p.fault", { hidden: true, role: "alert" });
  const confirm = h("button.primary", {}, verb, h("kbd", {}, "↵"));
  const choose = (reason) => ((input.value = reason), input.select());

  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    confirm.firstChild.textContent = "Working…";
    try {
      await act(input.value.trim());
      lastReason.set(verb, input.value);
      if (confirm.isConnected) dialog.close();
    } catch (error) {
      if (!dialog.open || !confirm.isConnected) throw error;
      Object.assign(fault, { textContent: error.message, hidden: false });
      confirm.disabled = false;
      confirm.firstChild.textContent = verb;
    }
  }

  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !reasons.length) return;
    event.preventDefault();
    choose(reasons.at((reasons.indexOf(input.value) + step) % reasons.length));
  };
  open(
    h("form", { onsubmit },
      h("h2", {}, title),
      h("div.shown", {}, thumbnails(faces, 14)),
      detail && h("p.note", {}, detail),
      label && h("label", {}, label, input),
      h("div.reasons", {}, reasons.map((reason) => button(reason, "", () => choose(reason)))),
      fault,
      h("footer", {}, button("Cancel", "Esc", () => dialog.close()), confirm)),
  );
  label ? input.select() : confirm.focus();
}
