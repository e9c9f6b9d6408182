// Content that comes from the server. It can be tried again, and keeps its place.

import { button, failure, fill, h } from "./dom.js";
import { place } from "./place.js";

const PAGE = 50;
const MOST_AT_ONCE = 9999;
const REFUSED = [400, 422]; // the same request would only be refused again

const newest = new WeakMap();

/** Fill an element with what `work` resolves to, or with its error. The latest call wins. */
export function load(element, work) {
  function retry() {
    element.tabIndex = -1;
    element.focus({ preventScroll: true });
    load(element, work);
  }
  element.setAttribute("aria-busy", "true");
  const loading = (async () => work())()
    .catch((error) => failure(error, !REFUSED.includes(error.status) && button("Try again", retry)))
    .then((content) => {
      if (newest.get(element) !== loading) return;
      element.removeAttribute("aria-busy");
      fill(element, content);
    });
  newest.set(element, loading);
  return loading;
}

/** Wait until nothing in an element is loading. */
export async function settled(element) {
  const busy = () => (element.ariaBusy ? element : element.querySelector("[aria-busy]"));
  while (busy()) await newest.get(busy());
}

/** An element that fills itself. */
export function later(selector, work) {
  const element = h(selector);
  load(element, work);
  return element;
}

/** A disclosure whose content is made when it opens. With a `key`, its place remembers that. */
export function lazy(label, work, { key, kind = "", open = false } = {}) {
  const [content, folds] = [h("div.stack"), place.open];
  let shown = open || Boolean(key && folds[key]);
  function ontoggle({ target }) {
    if (target.open && !shown) load(content, work);
    shown = target.open;
    if (key) folds[key] = shown || undefined;
  }
  if (shown) load(content, work);
  return h(`details${kind}`, { ontoggle, open: shown, "data-key": key }, h("summary", {}, label), content);
}

/** A list that grows on request. `fetch(limit, offset)` gives items; `show(item, above)` draws one. */
export async function paged(key, fetch, show, { none, size = PAGE } = {}) {
  const [list, problem, { rows }] = [h("div.stack"), h("div.problem"), place];
  const more = button("Show more", showMore, ".more");
  let [count, above, busy] = [0];

  async function grow(wanted) {
    const found = await fetch(wanted + 1, count); // the extra one tells whether there are more
    for (const item of found.slice(0, wanted)) {
      const drawn = show(item, above);
      if (!drawn) continue;
      list.append(...[drawn].flat().filter(Boolean));
      above = item;
    }
    rows[key] = count += Math.min(found.length, wanted);
    more.hidden = found.length <= wanted;
  }

  async function showMore() {
    if (busy) return;
    busy = true;
    const next = list.children.length;
    fill(problem, await grow(PAGE).catch(failure));
    busy = false;
    const first = list.children[next];
    if (first && !first.matches("a")) first.tabIndex = -1;
    first?.focus({ preventScroll: true });
  }

  await grow(Math.min(Math.max(size, rows[key] ?? 0), MOST_AT_ONCE));
  return above || !more.hidden ? [list, problem, more] : none && h("p.empty", {}, none);
}

/** For `paged`, when all the items are here already. */
export const slices = (items) => (limit, offset) => items.slice(offset, offset + limit);
