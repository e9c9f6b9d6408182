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

export const failure = (error, ...more) =>
  h("div.notice", { role: "alert" }, words("span", error.message), more);

/** A view's title, with any actions beside it. */
export const title = (text, ...actions) =>
  h("div.row", {}, h("h1.grow", { tabindex: -1, dir: "auto" }, text), actions);

export const section = (label, ...children) => h("section.stack", {}, h("h2", {}, label), children);

/** The parts that there are, with a dot between each two. */
export const dotted = (...parts) =>
  parts.flat(Infinity).filter(Boolean).map((part, index) => [index > 0 && " · ", h("bdi", {}, part)]);

/** A select for `{value: label}`. */
export const select = (attributes, labels, chosen) =>
  h("select", attributes, Object.entries(labels).map(([value, label]) => h("option", { value, selected: value === chosen }, label)));
