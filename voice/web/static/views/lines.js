// What was said, as every view shows it: a transcript's lines, and quotations that link to them.

import { path, post } from "../api.js";
import { dotted, h, words } from "../dom.js";
import * as format from "../format.js";
import { lazy } from "../lists.js";
import { markdown } from "../markdown.js";
import { link } from "../place.js";

const [BEFORE_MATCH, EXCERPT] = [80, 360];

export const ORIGINS = {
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
export const messageLink = (address) => sessionLink(...split(address));
export const noteLink = (note) => link("memory", { tab: "notes", note });

export function line(message) {
  const foreign = message.role === "assistant" && format.isImported(message.source);
  const named = foreign || message.speaker || message.role === "other";
  return h(
    `div.line.${message.role}`,
    {},
    h(named ? "bdi.who" : "bdi.unseen", {}, format.speaker(message)),
    foreign ? words("div.said.rich", markdown(message.text)) : words("p.said", message.text),
    message.interrupted && h("span.who", {}, "interrupted"),
  );
}

/** The stretch of a text round its first match, with the matches marked. */
function excerpt(text, all = []) {
  const characters = [...text]; // spans count code points, which a string's indexes don't
  const part = (start, end) => characters.slice(start, end).join("");
  const early = (all[0]?.[0] ?? 0) - BEFORE_MATCH;
  const from = early > 0 ? early + characters.slice(early, all[0][0]).indexOf(" ") + 1 : 0;
  const spans = all.filter(([, end]) => end <= from + EXCERPT);
  const before = (index) => spans[index - 1]?.[1] ?? from;
  return [
    from > 0 && "…",
    spans.map(([start, end], index) => [part(before(index), start), h("mark", {}, part(start, end))]),
    part(before(spans.length), from + EXCERPT),
    characters.length > from + EXCERPT && "…",
  ];
}

const quote = (href, label, at, text, remark) =>
  h(
    href ? "a.quotation" : "div.quotation",
    { href },
    h("span.who", {}, dotted(label, at && format.moment(at), remark)),
    words("span.said", text),
  );

/** A message, memory or note that a search found, linked to its place. */
export function quotation(hit) {
  const match = hit.spans?.length && [...hit.text].slice(...hit.spans[0]).join("");
  const place = hit.session && sessionLink(hit.session, hit.id) + (match ? path`?find=${match}` : "");
  const [href, label] = { memory: [memoryLink(hit.id), "Memory"], note: [noteLink(hit.id), "Note"] }[hit.kind] ?? [
    place,
    format.speaker(hit),
  ];
  return quote(href, label, hit.at, excerpt(hit.text, hit.spans), hit.remark);
}

/** A message, memory, note or session, as the influence routes give it. */
export function item({ kind, id, text, at, role }) {
  const [href, label] = {
    message: [messageLink(id), format.speaker({ role, session: split(id)[0] })],
    session: [sessionLink(id), "Session"],
    memory: [memoryLink(id), "Memory"],
    note: [noteLink(id), id],
  }[kind];
  return quote(href, label, at, text);
}

/** When a memory or note came, and from whom, with links to the first messages behind it. */
export function provenance(labels, at, origin, sources = []) {
  const links = sources.filter(Boolean).slice(0, 3).map((address, index) =>
    h("a", { href: messageLink(address) }, index ? `source ${index + 1}` : "source"),
  );
  return h("p.who", {}, dotted(labels, format.date(at), ORIGINS[origin] ?? origin, links));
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
