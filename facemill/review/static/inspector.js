// The face under the cursor: its measures, its source and time, and what can be done about it.

import { rejectSamples, rejectSourcesOf, rejectTracklets, split } from "./actions.js";
import { faceAddress, frameAddress, get } from "./api.js";
import { $, button, clock, debounce, facts, h, termsOf } from "./dom.js";
import { showErasure } from "./erasure.js";

const panel = $("#inspector");
let current = null;

function origin({ source, time_s }) {
  if (!/^https?:\/\//.test(source.origin) || !URL.canParse(source.origin)) return h("span.mono", {}, source.origin);
  const address = new URL(source.origin);
  if (source.has_time) address.hash = `t=${Math.floor(time_s)}`;
  return h("a", { href: address, target: "_blank", rel: "noreferrer" }, source.origin);
}

/** The whole picture that the face came from, where its file is still on this machine. */
function frame(sample) {
  const [left, top, right, bottom] = sample.box_xyxy;
  const { width, height } = sample.source;
  const box = h("div");
  const share = (length, whole) => `${(100 * length) / whole}%`;
  Object.assign(box.style, {
    left: share(left, width), top: share(top, height), width: share(right - left, width), height: share(bottom - top, height),
  });
  const image = h("img", { alt: "The source at this moment", onerror: () => image.parentNode.remove() });
  // Decoding a video takes the server a moment, so it waits until the cursor has come to rest.
  setTimeout(() => image.isConnected && (image.src = frameAddress(sample)), 200);
  return h("div.frame", {}, image, box);
}

const describe = debounce(async (face, measures, details) => {
  const sample = await get("sample", { file: face.file, offset: face.offset });
  if (face !== current) return;
  const { source } = sample;
  measures.replaceWith(
    facts([
      ["Doubt", sample.doubt.toFixed(2)],
      ["Face", `${Math.round(sample.face_px)} px`],
      ["Yaw", `${Math.round(sample.yaw_deg)}°`],
      ["Pitch", `${Math.round(sample.pitch_deg)}°`],
      ["Sharpness", sample.sharpness.toFixed(2)],
      ["Brightness", `${Math.round(100 * sample.exposure)}%`],
    ]),
  );
  details.replaceChildren(
    h("h2", {}, source.name, source.has_time && h("small", {}, ` at ${clock(sample.time_s)}`)),
    sample.has_frame ? frame(sample) : "",
    facts([
      ["From", origin(sample)],
      ["Author", source.author],
      ["Terms", termsOf(source)],
      ["Person", h("span.mono", {}, sample.identity_id)],
      ["Source", h("a.mono", { href: `#sources?text=${source.source_id}` }, source.source_id)],
      ["Sample", labelsOf(sample).join(", ")],
      ["Key", h("span.mono", {}, sample.key)],
    ]),
  );
}, 70);

const labelsOf = ({ crop, variant, spectrum, pose, lighting, split }) =>
  [crop, variant, spectrum, pose, lighting, split].filter(Boolean);

/** `draw(item)` gives the panel's contents, and is called only when the item is another. */
export function showInPanel(item, draw) {
  if (item === current) return;
  current = item;
  panel.replaceChildren(...(item ? draw(item) : []));
}

export const showErasureOf = async (face) =>
  showErasure((await get("sample", { file: face.file, offset: face.offset })).source, face.identity_id);

/** Its buttons act on this face, whatever is marked. */
function drawFace(face) {
  const [measures, details] = [h("dl"), h("div")];
  describe(face, measures, details);
  return [
    h("div.pictures", {}, h("img.crop", { src: faceAddress(face), alt: face.key }), measures),
    h("div.actions", {},
      button("Reject sample", "X", () => rejectSamples([face])),
      button("Reject tracklet", "T", () => rejectTracklets([face])),
      button("Split off", "S", () => split([face])),
      button("Reject source", "R", () => rejectSourcesOf([face])),
      button("Erase…", "E", () => showErasureOf(face))),
    details,
  ];
}

export const inspect = (face) => showInPanel(face, drawFace);
