// Changes. What is typed is kept until it is saved, and each change says what it did.
// The work of a change resolves to `{said, undo, route}`, all optional.

import { button, byId, failure, fill, h, words } from "./dom.js";
import { lazy } from "./lists.js";
import { go, place } from "./place.js";
import { keep, kept } from "./tab.js";

const [TOAST_MS, UNDO_MS] = [8000, 30_000];

let fading, toldAt;

/** Say what happened. It goes after a while, or with the view in which it was said. */
export function tell(said, undo) {
  clearTimeout(fading);
  const close = h("button.plain", { type: "button", "aria-label": "Close", onclick: () => tell() }, "×");
  const reverse = async () => ({ said: "Undone.", route: (await undo())?.route });
  const leaving = byId("toast").contains(document.activeElement);
  fill(byId("toast"), said ? h("div", {}, words("span", said), undo && action("Undo", reverse), close) : null);
  if (leaving) document.querySelector("main > section:not([hidden]) h1")?.focus({ preventScroll: true });
  toldAt = location.hash;
  if (said) fading = setTimeout(fade, undo ? UNDO_MS : TOAST_MS);
}

function fade() {
  if (byId("toast").matches(":hover, :focus-within")) fading = setTimeout(fade, TOAST_MS);
  else tell();
}

addEventListener("hashchange", () => location.hash === toldAt || tell());

function finish({ said, undo, route } = {}) {
  go(route);
  if (said) tell(said, undo);
}

/** A button that changes something. */
export function action(label, work, kind = "") {
  let busy = false;
  async function onclick() {
    if (busy) return;
    busy = true;
    try {
      finish(await work());
    } catch ({ message, status }) {
      // A failed Undo stays on offer.
      if (byId("toast").contains(element) && !(status < 500)) fill(element.previousSibling, message);
      else tell(message);
      if (status < 500) go(); // the view is out of date
    }
    busy = false;
  }
  const element = button(label, onclick, `.writes${kind}`);
  return element;
}

const valuesOf = (form) => Object.fromEntries(new FormData(form));
const draftOf = (key) => kept(`draft ${key}`);

function restoreDraft(form) {
  for (const [name, value] of Object.entries(draftOf(form.dataset.key) ?? {})) {
    if (form.elements[name]) form.elements[name].value = value;
  }
}

/** Bring in what was typed while `root` was being drawn. */
export const restoreDrafts = (root) => root.querySelectorAll("form[data-key]").forEach(restoreDraft);

/**
 * A form whose buttons are `{label: work}`; the first is the main one. `work(values, form)` gets
 * the fields. If it fails, the form says why, shows the error's `newer` text, and keeps what was typed.
 */
export function form(key, fields, actions) {
  const problem = h("div.problem");
  const buttons = Object.keys(actions).map((label, index) =>
    h(index ? "button" : "button.primary", { value: label, formnovalidate: index > 0 }, label),
  );
  let busy = false;
  // A field that is named `secret` is never stored.
  const oninput = () => keep(`draft ${key}`, { ...valuesOf(element), secret: undefined });
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    const values = valuesOf(element);
    try {
      const outcome = await actions[(event.submitter ?? buttons[0]).value](values, element);
      if (valuesOf(element).text === values.text) {
        keep(`draft ${key}`);
        element.reset();
      }
      fill(problem);
      delete place.open[key];
      finish(outcome);
    } catch (error) {
      fill(problem, failure(error, error.newer && words("blockquote.said", error.newer)));
    }
    busy = false;
  }
  const element = h("form.row.writes", { onsubmit, oninput, "data-key": key, autocomplete: "off" }, fields, buttons, problem);
  restoreDraft(element);
  return element;
}

/** The error for an edit over a version that now reads `newer`. */
export const overtaken = (newer) =>
  Object.assign(new Error("This was changed elsewhere, and now reads as below. Nothing was changed. Press again to go ahead anyway."), { newer });

/** A form behind a fold, which stands open while it holds a draft. */
export const folded = (label, key, fields, actions) =>
  lazy(label, () => form(key, fields(), { ...actions, Cancel: () => ({}) }), {
    key,
    kind: ".writes.edit",
    open: Boolean(draftOf(key)),
  });

export const input = (label, name, attributes = {}) =>
  h("input.grow", { name, dir: "auto", required: true, "aria-label": label, ...attributes });

export const textBox = (label, text = "") =>
  h("textarea.wide", { name: "text", dir: "auto", required: true, "aria-label": label }, text);

export const field = (label, control, hint) =>
  h("div.field", {}, h("label", {}, label, control), hint && h("span.who", {}, hint));
