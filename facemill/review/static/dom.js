// Making elements and words. Text always goes in as text, never as markup.

export const $ = (selector, within = document) => within.querySelector(selector);

/** `h("a.title.clip", {href}, "text")`. Children that are false or empty are left out. */
export function h(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = Object.assign(document.createElement(tag), { className: classes.join(" ") }, properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const button = (label, key, onclick, kind = "") =>
  h(`button${kind}`, { type: "button", onclick }, label, key && h("kbd", {}, key));

export const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;

export const unique = (values) => [...new Set(values)];

export function clock(seconds) {
  const text = new Date(Math.round(seconds * 10) * 100).toISOString().slice(11, 21);
  return text.replace(/^00:0?|^0/, "");
}

export const facts = (entries) =>
  h("dl", {}, entries.filter(([, value]) => value).flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));

export const sentences = (effect) => effect.map(({ text, warns }) => h(warns ? "p.warning" : "p", {}, text));

/** The fields that are filled in. */
export const readForm = (form) => Object.fromEntries([...new FormData(form)].filter(([, value]) => value));

export function fillForm(form, query) {
  form.reset();
  for (const field of form.querySelectorAll("[name]")) {
    if (field.type === "checkbox") field.checked = query.get(field.name) === "1";
    else if (query.has(field.name)) field.value = query.get(field.name);
  }
}

export function termsOf(source) {
  if (source.terms === "licence") return source.licence;
  if (source.terms === "consent") return `Consent${source.consent_expires ? ` until ${source.consent_expires}` : ""}`;
  return h("span.tag.bad", {}, source.terms === "expired" ? "Consent has ended" : "No licence or consent");
}

export const DOUBTFUL = 0.5;

export const doubtTag = (doubt) => h(`span.tag${doubt >= DOUBTFUL ? ".warn" : ""}`, {}, `doubt ${doubt.toFixed(2)}`);

export const changeTag = (how) => how && h("span.tag.fresh", { title: `Since the last approval: ${how}` }, how);

export function debounce(action, waitMs) {
  let timer;
  return (...values) => {
    clearTimeout(timer);
    timer = setTimeout(action, waitMs, ...values);
  };
}

const hideToast = debounce(() => ($("#toast").hidden = true), 7000);

export function toast(message, bad = false) {
  Object.assign($("#toast"), { textContent: message, hidden: false, className: bad ? "bad" : "" });
  hideToast();
}
