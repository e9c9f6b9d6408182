// One session: its summary, what it cost, how its turns went, and what was said.

import { get, path } from "../api.js";
import { button, h, words } from "../dom.js";
import * as format from "../format.js";
import { amount, tokenPlot, waterfall } from "./charts.js";
import { go } from "./edit.js";
import { forget } from "./forget.js";
import { behind, line, sessionLink } from "./lines.js";

export async function render([id, linked]) {
  const [session, traces] = await Promise.all([get(path`sessions/${id}`), get(path`sessions/${id}/trace`)]);
  const turns = traces.filter((trace) => trace.guess !== "discarded"); // paid for, but never heard
  const byReply = new Map(traces.map((trace) => [trace.reply, trace]));
  const cost = traces.reduce((sum, trace) => sum + amount(trace.cost_usd), 0);
  const facts = [
    format.moment(session.started_at),
    format.count(session.messages.length, "message"),
    traces.length > 0 && `estimated cost ${format.dollars(cost)}`,
    session.scope && `scope ${session.scope}`,
  ];
  const errors = traces.flatMap((trace) => (Array.isArray(trace.errors) ? trace.errors : []));

  function said(message) {
    const element = line(message);
    element.title = format.moment(message.at);
    if (byReply.has(message.id)) element.append(behind(byReply.get(message.id)) ?? "");
    if (message.id === linked) [element.dataset.focus, element.tabIndex] = ["", -1];
    return element;
  }

  return [
    h(
      "div",
      {},
      h("h1", { tabindex: -1, dir: "auto" }, session.title || "Session"),
      h(
        "p.who",
        {},
        facts.filter(Boolean).join(" · "),
        session.continues && [" · ", h("a", { href: sessionLink(session.continues) }, "earlier part")],
      ),
    ),
    session.summary && words("p.quiet", session.summary),
    waterfall(turns),
    tokenPlot(turns),
    errors.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, format.count(errors.length, "error")),
        errors.map((error) => words("p.quiet", String(error))),
      ),
    h("h2", {}, "Transcript"),
    h("div.lines", {}, session.messages.map(said)),
    h("div.writes", {}, button("Forget this session…", () => forget({ session: id }, () => go("#/history")), ".danger")),
  ];
}
