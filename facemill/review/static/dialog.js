// The one dialog: what is about to be done, and why.

import { faceAddress } from "./api.js";
import { $, button, h } from "./dom.js";

const dialog = $("#dialog");
const lastReason = new Map();
let working = false;

// What has been sent cannot be stopped, so the dialog stays until it is done.
addEventListener("keydown", (event) => working && event.key === "Escape" && event.preventDefault());
dialog.addEventListener("cancel", (event) => working && event.preventDefault());

export const isAsking = () => dialog.open;

export const thumbnails = (faces, most) =>
  faces.slice(0, most).map((face) => h("img", { src: faceAddress(face), alt: face.key }));

function open(...children) {
  dialog.replaceChildren(...children);
  dialog.showModal();
}

export const tell = (title, body) =>
  open(h("h2", {}, title), body, h("footer", {}, button("Close", "Esc", () => dialog.close())));

/** Ask for a line of text, then `act(text)`. The dialog stays, with the cause, if that fails. `effect` may be a promise. */
export function openDialog({ title, effect = [], detail, faces = [], label = "Why", reasons = [], verb, required = false, act }) {
  const input = h("input", { value: lastReason.get(verb) ?? "", maxLength: 500, autofocus: true, autocomplete: "off", required });
  const fault = h("p.fault", { hidden: true, role: "alert" });
  const confirm = h("button.primary", {}, verb, h("kbd", {}, "↵"));
  const cancel = button("Cancel", "Esc", () => dialog.close());
  const told = h("div.effect");
  const showFault = (error) => Object.assign(fault, { textContent: error.message, hidden: false });
  const telling = Promise.resolve(effect).then((parts) => told.append(...[parts].flat().filter(Boolean)), showFault);
  const setWorking = (on) => {
    working = confirm.disabled = cancel.disabled = input.readOnly = on;
    confirm.firstChild.textContent = on ? "Working…" : verb;
  };
  const choose = (reason) => ((input.value = reason), input.select());

  async function onsubmit(event) {
    event.preventDefault();
    if (working) return;
    setWorking(true);
    try {
      const wasTold = told.hasChildNodes();
      await telling;
      if (!wasTold && $(".warning", told)) return; // it came after Enter, and has to be read first
      await act(input.value.trim());
      lastReason.set(verb, input.value);
      dialog.close();
    } catch (error) {
      showFault(error);
    } finally {
      setWorking(false);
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
      told,
      detail && h("p.note", {}, detail),
      label && h("label", {}, label, input),
      h("div.reasons", {}, reasons.map((reason) => button(reason, "", () => choose(reason)))),
      fault,
      h("footer", {}, cancel, confirm)),
  );
  label ? input.select() : confirm.focus();
}
