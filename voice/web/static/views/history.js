// History: sessions by day, search, questions and digests. The address holds what is shown.

import { get, request, timezone } from "../api.js";
import { h, later, paged, words } from "../dom.js";
import * as format from "../format.js";
import { importer } from "./import.js";
import { quotation, sessionLink } from "./lines.js";

const HITS = 50;

const link = (query) => `#/history?${new URLSearchParams(query)}`;

export function render(_, { q, since, until, ask, digest, on }) {
  const tab = (label, span) =>
    h("a", { href: link(span ? { digest: span } : {}), "aria-current": !q && digest === span && "true" }, label);
  const results = later("div.stack", () => {
    if (q) return ask ? answer(q) : hits(q, since, until);
    return digest ? summary(digest, on) : sessions();
  });
  return [
    h("h1", { tabindex: -1 }, "History"),
    searchForm(q, since, until),
    h("nav", { "aria-label": "History" }, tab("Sessions"), tab("Day", "day"), tab("Week", "week")),
    results,
    importer(results, sessions),
  ];
}

function searchForm(q, since, until) {
  function onsubmit(event) {
    event.preventDefault();
    location.hash = link([...new FormData(event.target, event.submitter)].filter(([, v]) => v));
  }
  const date = (label, name, value) => h("label", {}, label, h("input", { type: "date", name, value }));
  return h(
    "form.search",
    { role: "search", onsubmit },
    h(
      "div.row",
      {},
      h("input.grow", {
        type: "search",
        name: "q",
        value: q,
        dir: "auto",
        required: true,
        maxlength: 2000,
        placeholder: "Words or a question",
        "aria-label": "Search what was said",
      }),
      h("button.primary", {}, "Search"),
      h("button", { name: "ask", value: 1 }, "Ask"),
    ),
    h(
      "details",
      { open: Boolean(since || until) },
      h("summary", {}, "Search between dates"),
      h("div.row", {}, date("From", "since", since), date("To", "until", until)),
    ),
  );
}

async function hits(q, since, until) {
  const found = await get("search", { q, since, until, timezone, limit: HITS, spans: true });
  const heading = found.length === HITS ? `The best ${HITS} matches` : format.count(found.length, "match", "matches");
  return [h("h2", { "data-focus": true, tabindex: -1 }, found.length ? heading : "Nothing found"), found.map(quotation)];
}

async function answer(question) {
  const { answer, sources } = await request("POST", "ask", { query: { timezone }, json: { question } });
  return [
    h("div.card", { role: "status" }, words("p.said", answer)),
    sources.length > 0 && h("h2", {}, "Sources"),
    sources.map(quotation),
  ];
}

/** A session's card, under a heading if it is of another day than the one `above` it. */
function card(session, above) {
  const day = format.day(session.started_at);
  const facts = `${format.time(session.started_at)} · ${format.count(session.messages, "message")}`;
  return [
    (!above || day !== format.day(above.started_at)) && h("h2", {}, day),
    h(
      "a.card",
      { href: sessionLink(session.id) },
      words("strong", session.title || "Untitled"),
      session.summary && words("span.summary", session.summary),
      h("span.who", {}, facts),
    ),
  ];
}

const sessions = () =>
  paged(
    (limit, offset) => get("sessions", { limit, offset }),
    card,
    "Nothing has been said yet. Start talking, or import your history below.",
  );

async function summary(span, on) {
  const digest = await get("digest", { span, on, timezone });
  const noon = (day) => `${day}T12:00`;
  const step = (label, day, days) => {
    const next = new Date(Date.parse(day) + days * 86_400_000).toISOString().slice(0, 10);
    return h("a.button", { href: link({ digest: span, on: next }) }, label);
  };
  const days = format.range(noon(digest.first), noon(digest.last));
  const messages = digest.sessions.reduce((sum, session) => sum + session.messages, 0);
  return [
    h(
      "div.row",
      {},
      h(
        "p.grow",
        {},
        h("strong", {}, days),
        h("br"),
        h("span.who", {}, `${format.count(digest.sessions.length, "session")} · ${format.count(messages, "message")}`),
      ),
      step("Earlier", digest.first, -1),
      step("Later", digest.last, 1),
    ),
    h("h2", {}, "Open promises"),
    digest.promises.length ? digest.promises.map(quotation) : h("p.quiet", {}, "None."),
    digest.sessions.map((session, index, all) => card(session, all[index - 1])),
  ];
}
