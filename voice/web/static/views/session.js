// One session: its summary, what it cost, how its turns went, and what was said.

import { get, patch, path } from "../api.js";
import { button, dotted, h, title, words } from "../dom.js";
import * as format from "../format.js";
import { folded, input } from "../forms.js";
import { amount, tokenPlot, waterfall } from "./charts.js";
import { forget } from "./forget.js";
import { behind, line, sessionLink } from "./lines.js";
import { continueSession } from "./talk.js";

const PAUSE_MS = 120_000; // after which a message shows its time
const SELF_EVIDENT = 4; // so few messages need no summary above them

/** Mark the first place in an element that has these words, as a word of their own if there is one. */
function mark(element, found) {
  const literal = found.replace(/[$()*+./?[\\\]^{|}]/g, "\\$&");
  for (const pattern of [`(?<![\\p{L}\\d])${literal}(?![\\p{L}\\d])`, literal]) {
    const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
      const at = texts.currentNode.data.search(new RegExp(pattern, "u"));
      if (at < 0) continue;
      const range = new Range();
      range.setStart(texts.currentNode, at);
      range.setEnd(texts.currentNode, at + found.length);
      return range.surroundContents(h("mark"));
    }
  }
}

function redating({ id, started_at: was }) {
  const move = (started_at) => patch(path`sessions/${id}`, { started_at });
  return folded("Correct the date", `date ${id}`, () => input("Began", "at", { type: "datetime-local", value: was.slice(0, 16) }), {
    Save: async ({ at }) => ({ said: `Moved to ${format.moment((await move(at)).started_at)}.`, undo: () => move(was) }),
  });
}

export async function render([id, linked], { find }) {
  const [session, traces] = await Promise.all([get(path`sessions/${id}`), get(path`sessions/${id}/trace`)]);
  const turns = traces.filter((trace) => trace.guess !== "discarded"); // paid for, but never heard
  const byReply = new Map(traces.map((trace) => [trace.reply, trace]));
  const cost = traces.reduce((sum, trace) => sum + amount(trace.cost_usd), 0);
  const facts = [
    format.moment(session.started_at),
    format.count(session.messages.length, "message"),
    format.origin(session.source),
    traces.length > 0 && `estimated cost ${format.dollars(cost)}`,
    session.scope && `scope ${session.scope}`,
    session.continues && h("a", { href: sessionLink(session.continues) }, "earlier part"),
  ];
  const errors = traces.flatMap((trace) => (Array.isArray(trace.errors) ? trace.errors : []));

  function said(message, index) {
    const element = line({ ...message, source: session.source });
    const pause = Date.parse(message.at) - Date.parse(session.messages[index - 1]?.at);
    if (pause > PAUSE_MS) element.prepend(h("span.who", {}, format.moment(message.at)));
    if (byReply.has(message.id)) element.append(behind(byReply.get(message.id)) ?? "");
    if (message.id !== linked) return element;
    [element.dataset.focus, element.tabIndex] = ["", -1];
    if (find) mark(element.querySelector(".said"), find);
    return element;
  }

  return [
    h(
      "div",
      {},
      title(session.title || "Session"),
      h("p.who", {}, dotted(facts)),
    ),
    h("div.row", {}, button("Continue", () => continueSession(id), ".primary.writes"), format.isImported(session.source) && redating(session)),
    session.summary && session.messages.length > SELF_EVIDENT && words("p.quiet", session.summary),
    h("h2", {}, "Transcript"),
    h("div.lines", {}, session.messages.map(said)),
    waterfall(turns),
    tokenPlot(turns),
    errors.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, format.count(errors.length, "error")),
        errors.map((error) => words("p.quiet", String(error))),
      ),
    h("div.writes", {}, button("Forget this session…", () => forget({ session: id }, "#/history"), ".danger")),
  ];
}
