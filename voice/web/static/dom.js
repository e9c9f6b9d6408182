// Elements are built from nodes and strings, never from markup, so users' text stays text.

export const byId = (id) => document.getElementById(id);

const present = (value) => value !== null && value !== undefined && value !== false;

/** Replace an element's children. Lists are flattened, and what is null or false is left out. */
export function fill(element, ...children) {
  const nodes = new DocumentFragment();
  for (const child of children.flat(Infinity).filter(present)) nodes.append(child);
  element.replaceChildren(nodes);
  return element;
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** `h("p.quiet", {onclick, "--size": 1}, "text")`: listeners, CSS variables and attributes. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = build(document.createElement(tag), attributes, children);
  element.classList.add(...classes);
  return element;
}

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Someone's words, set in their own direction so that they can't reorder what is around them. */
export const words = (selector, ...children) => h(selector, { dir: "auto" }, children);

export const button = (label, onclick, kind = "") =>
  h(`button${kind}`, { type: "button", onclick }, label);

export const failure = (error) => h("p.notice", { role: "alert", dir: "auto" }, error.message);

const newest = new WeakMap();

/** Fill an element with what `work` resolves to, or with its error. The latest call wins. */
export async function load(element, work) {
  newest.set(element, work);
  element.setAttribute("aria-busy", "true");
  const content = await (async () => work())().catch(failure);
  if (newest.get(element) !== work) return;
  element.removeAttribute("aria-busy");
  fill(element, content);
}

/** An element that fills itself. */
export function later(selector, work) {
  const element = h(selector);
  load(element, work);
  return element;
}

/** A disclosure whose content is fetched each time that it opens. */
export function lazy(label, work, kind = "") {
  const content = h("div");
  const ontoggle = (event) => event.target.open && load(content, work);
  return h(`details${kind}`, { ontoggle }, h("summary", {}, label), content);
}

const PAGE = 50;

/** A list that grows on request. `fetch(limit, offset)` gives items; `show(item, above)` draws one. */
export async function paged(fetch, show, none = "", offset = 0, above = undefined) {
  const found = await fetch(PAGE, offset);
  if (!found.length) return !offset && h("p.empty", {}, none);
  const more = button("Show more", async () => {
    more.disabled = true;
    const next = await paged(fetch, show, none, offset + PAGE, found.at(-1)).catch(failure);
    const rest = h("div.stack", { tabindex: -1 }, next);
    more.replaceWith(rest);
    rest.focus({ preventScroll: true });
  });
  return [found.map((one, index) => show(one, found[index - 1] ?? above)), found.length === PAGE && more];
}
