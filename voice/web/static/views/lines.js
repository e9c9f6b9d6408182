// What was said, as every view shows it: a transcript's lines, and quotations that link to them.

import { get, path } from "../api.js";
import { h, lazy, words } from "../dom.js";
import * as format from "../format.js";

export const sessionLink = (session, id) =>
  id ? path`#/session/${session}/${id}` : path`#/session/${session}`;

/** A `session/id` address as its two parts. Only the id may hold a slash. */
export const split = (address) => address.split(/\/(.*)/s, 2);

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

export const quotation = (hit) =>
  h(
    "a.quotation",
    { href: sessionLink(hit.session, hit.id) },
    h("span.who", {}, h("bdi", {}, format.speaker(hit)), " · ", format.moment(hit.at)),
    words("span.said", highlighted(hit.text, hit.spans)),
  );

/** The messages at `session/id` addresses, as quotations. */
export async function quotations(addresses) {
  const transcripts = new Map();
  const unlessGone = (error) => (error.status === 404 ? null : Promise.reject(error));
  const quote = async ([session, id]) => {
    if (!transcripts.has(session)) {
      transcripts.set(session, get(path`sessions/${session}`).catch(unlessGone));
    }
    const message = (await transcripts.get(session))?.messages.find((one) => one.id === id);
    return message ? quotation({ ...message, session }) : h("p.quiet", {}, "Since forgotten.");
  };
  return Promise.all(addresses.map(split).map(quote));
}

/** The memories behind a reply, from its trace. */
export function behind(trace) {
  const ids = Array.isArray(trace.recall?.ids) ? trace.recall.ids.map(String) : [];
  if (trace.recall?.status === "unavailable") return h("span.who", {}, "Memory was unavailable");
  if (!ids.length) return null;
  return lazy(`Drew on ${format.count(ids.length, "memory", "memories")}`, () => quotations(ids));
}
