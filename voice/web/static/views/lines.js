// What was said, as every view shows it: a transcript's lines, and quotations that link to them.

import { path, post } from "../api.js";
import { h, lazy, words } from "../dom.js";
import * as format from "../format.js";

const ORIGINS = {
  user: "you said so",
  extraction: "drawn from a talk",
  model: "written by Annie",
  tool: "learnt from a tool",
  api: "added by hand",
  cli: "added by hand",
  mcp: "added over MCP",
  import: "imported",
};

export const memoryLink = (id) => path`#/memory/${id}`;
export const sessionLink = (session, id) =>
  id ? path`#/session/${session}/${id}` : path`#/session/${session}`;

/** A `session/id` address as its two parts. Only the id may hold a slash. */
const split = (address) => address.split(/\/(.*)/s, 2);

export function line(message) {
  const named = message.speaker || message.role === "other";
  return h(
    `div.line.${message.role}`,
    {},
    h(named ? "bdi.who" : "bdi.unseen", {}, format.speaker(message)),
    words("p.said", message.text),
    message.interrupted && h("span.who", {}, "interrupted"),
  );
}

function highlighted(text, spans = []) {
  const characters = [...text]; // spans count code points, which a string's indexes don't
  const part = (start, end) => characters.slice(start, end).join("");
  const before = (index) => spans[index - 1]?.[1] ?? 0;
  return [
    spans.map(([start, end], index) => [part(before(index), start), h("mark", {}, part(start, end))]),
    part(before(spans.length)),
  ];
}

const quote = (href, label, at, text) =>
  h(
    href ? "a.quotation" : "div.quotation",
    { href },
    h("span.who", {}, h("bdi", {}, label), at && ` · ${format.moment(at)}`),
    words("span.said", text),
  );

/** A message from elsewhere, linked to its place. */
export const quotation = (hit) =>
  quote(
    hit.session && sessionLink(hit.session, hit.id),
    format.speaker(hit),
    hit.at,
    highlighted(hit.text, hit.spans),
  );

/** A message, memory, note or session, as the influence routes give it. */
export function item({ kind, id, text, at, role }) {
  const [href, label] = {
    message: [sessionLink(...split(id)), format.speaker({ role })],
    session: [sessionLink(id), "Session"],
    memory: [memoryLink(id), "Memory"],
    note: ["#/memory?tab=notes", id],
  }[kind];
  return quote(href, label, at, text);
}

/** When a memory or note came, and from whom, with links to the first messages behind it. */
export function provenance(labels, at, origin, sources = []) {
  const links = sources.filter(Boolean).slice(0, 3).map((address, index) =>
    h("a", { href: sessionLink(...split(address)) }, index ? `source ${index + 1}` : "source"),
  );
  const parts = [labels, format.date(at), ORIGINS[origin] ?? origin, links].flat().filter(Boolean);
  return h("p.who", {}, parts.map((part, index) => [index > 0 && " · ", h("bdi", {}, part)]));
}

/** The memories behind a reply, from its trace: what was recalled for it, and the briefing. */
export function behind(trace) {
  if (trace.recall?.status === "unavailable") return h("span.who", {}, "Memory was unavailable");
  const list = (value) => (Array.isArray(value) ? value : []);
  const recalled = list(trace.recall?.ids).map((id) => ({ kind: "message", id, how: "recall" }));
  const uses = list(trace.uses).length ? trace.uses : recalled;
  if (!uses.length) return null;
  return lazy(`Drew on ${format.count(uses.length, "memory", "memories")}`, async () => {
    const found = await post("influence/resolve", uses);
    const briefed = found.filter(({ how }) => how === "briefing");
    const label = h("summary", {}, `${format.number(briefed.length)} from the briefing`);
    return [
      found.filter(({ how }) => how !== "briefing").map(item),
      briefed.length > 0 && h("details", { open: briefed.length === found.length }, label, briefed.map(item)),
      !found.length && h("p.who", {}, "Since forgotten."),
    ];
  });
}
