// The forms and buttons that change memory.

import { failure, fill, h } from "../dom.js";

/** Go to a route, or show the present one afresh. */
export function go(route = location.hash) {
  if (route === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = route;
}

/**
 * A form whose buttons are `{label: work}`; the first is the main one. `work(fields)` may
 * resolve to a route to go on to. If it fails, the form says why and keeps what was typed.
 */
export function form(fields, actions) {
  const problem = h("div.problem");
  const buttons = Object.keys(actions).map((label, index) =>
    h(!index ? "button.primary" : "button", { value: label, formnovalidate: index > 0 }, label),
  );
  let busy = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    try {
      const next = await actions[event.submitter.value](Object.fromEntries(new FormData(event.target)));
      go(typeof next === "string" ? next : undefined);
    } catch (error) {
      fill(problem, failure(error));
    }
    busy = false;
  }
  return h("form.row.writes", { onsubmit }, fields, buttons, problem);
}

export const textBox = (label, text = "") =>
  h("textarea.wide", { name: "text", dir: "auto", required: true, "aria-label": label }, text);
