// History: sessions by day, and digests. The address holds what is shown.

import { get } from "../api.js";
import { dotted, h, title, words } from "../dom.js";
import * as format from "../format.js";
import { later, paged } from "../lists.js";
import { go, link } from "../place.js";
import { quotation, sessionLink } from "./lines.js";
import { results, searchForm } from "./search.js";

export function render(_, asked) {
  const { q, digest, on } = asked;
  const tab = (label, span) => h("a", { href: link("history", { digest: span, on }), "aria-current": digest === span && "true" }, label);
  // A year that is still being typed passes through 0002, 0020 and 0202.
  const onchange = ({ target }) => target.checkValidity() && go(link("history", { digest, on: target.value }));
  const jump = h("input", { type: "date", value: on, min: "1900-01-01", max: "9999-12-31", onchange });
  return [
    title("History", h("a", { href: "#/import" }, "Import and export")),
    searchForm("history", asked),
    !q &&
      h(
        "div.row.between",
        {},
        h("nav.tabs", { "aria-label": "History" }, tab("Sessions"), tab("Day", "day"), tab("Week", "week")),
        h("label", {}, "Jump to date", jump),
      ),
    later("div.stack", () => (q ? results("history", asked) : digest ? summary(digest, on) : sessions(on))),
  ];
}

/** A session's card, under a heading if it is of another day than the one `above` it. */
function card(session, above) {
  const greeting = session.messages === 1 && !session.title && !session.summary && !format.isImported(session.source);
  if (!session.messages || greeting) return null;
  const { started_at: at, source, scope } = session;
  const day = format.day(at);
  const facts = [format.time(at), format.count(session.messages, "message"), format.origin(source), scope && `scope ${scope}`];
  return [
    (!above || day !== format.day(above.started_at)) && h("h2", {}, day),
    h(
      "a.card",
      { href: sessionLink(session.id) },
      words("strong", session.title || "Untitled"),
      session.summary && session.summary !== `“${session.title}”` && words("span.summary", session.summary),
      h("span.who", {}, dotted(facts)),
    ),
  ];
}

const sessions = (until) =>
  paged("sessions", (limit, offset) => get("sessions", { limit, offset, until }), card, {
    none: until ? "Nothing was said that early." : "Nothing has been said yet. Start talking, or import your history.",
  });

async function summary(span, on) {
  const digest = await get("digest", { span, on });
  const step = (label, day, days) =>
    h("a.button", { href: link("history", { digest: span, on: format.addDays(day, days) }) }, label);
  const held = digest.sessions.filter(({ messages }) => messages);
  const messages = held.reduce((sum, session) => sum + session.messages, 0);
  return [
    h(
      "div.row",
      {},
      h(
        "p.grow",
        {},
        h("strong", {}, format.range(digest.first, digest.last)),
        h("br"),
        h("span.who", {}, `${format.count(held.length, "session")} · ${format.count(messages, "message")}`),
      ),
      step("Earlier", digest.first, -1),
      step("Later", digest.last, 1),
    ),
    h("h2", {}, "Open promises"),
    digest.promises.length ? digest.promises.map(quotation) : h("p.quiet", {}, "None."),
    held.map((session, index) => card(session, held[index - 1])),
  ];
}
