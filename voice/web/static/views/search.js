// The one search box, for talks, memories and notes, and Ask. The address holds the question.

import { get, post } from "../api.js";
import { button, h, select, words } from "../dom.js";
import { count } from "../format.js";
import { later, load, paged } from "../lists.js";
import { go, link, place } from "../place.js";
import { quotation } from "./lines.js";

const MOST_HITS = 1000;

/** A choice among the user's scopes, or nothing if they have none. */
export async function scopePicker(chosen, onchange) {
  const scopes = await get("scopes").catch(() => [chosen].filter(Boolean));
  const labels = { "": "None", ...Object.fromEntries(scopes.map((scope) => [scope, scope])) };
  const attributes = onchange ? { onchange: ({ target }) => onchange(target.value) } : {};
  return scopes.length > 0 && h("label", {}, "Scope", select({ name: "scope", ...attributes }, labels, chosen));
}

export function searchForm(view, { q, since, until, scope }) {
  function onsubmit(event) {
    event.preventDefault();
    const route = link(view, Object.fromEntries(new FormData(event.target, event.submitter)));
    if (route === location.hash) place.answer = place.asked = undefined; // pressed again, so ask again
    go(route);
  }
  const date = (label, name, value) => h("label", {}, label, h("input", { type: "date", name, value }));
  const box = { type: "search", name: "q", value: q, dir: "auto", required: true, maxlength: 2000 };
  return h(
    "form.search",
    { role: "search", onsubmit, "data-key": "search" },
    h(
      "div.row",
      {},
      h("input.grow", { ...box, placeholder: "Find or ask", "aria-label": "Search talks, memories and notes" }),
      h("button.primary", {}, "Search"),
      h("button", { name: "ask", value: 1 }, "Ask"),
    ),
    h(
      "details",
      { open: Boolean(since || until || scope) },
      h("summary", {}, "Search between dates, or in a scope"),
      h("div.row", {}, date("From", "since", since), date("To", "until", until), later("span", () => scopePicker(scope))),
    ),
  );
}

export const results = (view, asked) => (asked.ask ? answer(asked) : hits(view, asked));

async function hits(view, { q, since, until, scope }) {
  const heading = h("h2", { "data-focus": true, tabindex: -1 });
  async function find(limit, offset) {
    const wanted = Math.min(offset + limit, MOST_HITS);
    const found = await get("search", { q, since, until, scope, limit: wanted, spans: true });
    const all = found.length ? count(found.length, "match", "matches") : "Nothing found";
    heading.textContent = found.length < wanted ? all : "The best matches first";
    return found.slice(offset);
  }
  const [list, scopes] = await Promise.all([paged("hits", find, quotation), get("scopes").catch(() => [])]);
  const others = scopes.filter((one) => one !== scope).slice(0, 8);
  const within = (one) => h("a.button", { href: link(view, { q, since, until, scope: one }) }, words("bdi", one));
  return [heading, others.length > 0 && h("div.row.who", {}, "Search a scope too:", others.map(within)), list];
}

/** The model is asked once for each press of Ask. Back and reload show what it said then. */
function answer({ q: question, since, until, scope }) {
  const here = place;
  async function ask() {
    here.asked = true;
    here.asking ??= post("ask", { question, scope, since, until }).finally(() => delete here.asking);
    here.answer = await here.asking;
    return show();
  }
  const show = () => [
    h("div.card", { role: "status" }, words("p.said", here.answer.answer)),
    here.answer.sources.length > 0 && h("h2", {}, "Sources"),
    here.answer.sources.map(quotation),
  ];
  if (here.answer) return show();
  if (!here.asked || here.asking instanceof Promise) return later("div.stack", ask);
  delete here.asking;
  const again = h("div.stack", {}, h("div", {}, button("Ask again", () => load(again, ask))));
  return again;
}
