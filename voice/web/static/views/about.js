// About you: the profile by topic, what changed lately, and what waits for approval.

import { get, path, post } from "../api.js";
import { dotted, h, section, words } from "../dom.js";
import * as format from "../format.js";
import { action, folded, textBox } from "../forms.js";
import { later, lazy, paged } from "../lists.js";
import { forget } from "./forget.js";
import { memoryLink, messageLink, ORIGINS, provenance } from "./lines.js";

const TOPICS = { name: "Name", health: "Health", home: "Home", work: "Work", people: "People", tastes: "Tastes" };
const CHANGES = { added: "Added", replaced: "Changed", ended: "Ended" };
const [WAITING_SHOWN, CHANGES_SHOWN, LINES_SHOWN] = [2, 5, 3];
const FACTS_READ = 200;

export const close = (id) => post(path`memories/${id}/close`);
export const reopen = (id) => post(path`memories/${id}/reopen`);

export function decisions(id, text) {
  const decide = (verb, done) => async () => {
    await post(`${path`memories/${id}`}/${verb}`);
    return { said: `${done}: ${text}` };
  };
  return h("div.row", {}, action("Approve", decide("approve", "Approved"), ".primary"), action("Reject", decide("reject", "Rejected")));
}

export const held = (one) =>
  h(
    "article.card.waiting",
    {},
    words("p.said", one.text),
    one.ends && h("p.quiet", {}, "It would end: ", words("bdi", one.ends)),
    provenance(one.kind, one.at, one.origin),
    one.why && h("p.who", {}, `It waits because ${one.why}.`),
    decisions(one.id, one.text),
  );

/** What was said stays as it was said, so an edit is a fact in its place. */
function rewording({ id, text: said }, scope) {
  function Remove() {
    forget({ messages: [id] });
  }
  async function Save({ text }) {
    if (text.trim() === said) return {};
    const { outcome, message } = await post("memories", { text, kind: "fact", scope });
    Remove();
    return { said: outcome === "pending" ? message : "Saved as a fact." };
  }
  const fields = () => [textBox("Text", said), h("p.who.wide", {}, "These are your own words. Either choice asks whether to forget the message.")];
  return folded("Edit", `quote ${id}`, fields, { Save, Remove });
}

async function profile(scope, anyWaits) {
  const facts = (all) => get("memories", { kind: "fact", scope, all, limit: FACTS_READ });
  const [chosen, current, ever] = await Promise.all([get("profile", { scope }), facts(), anyWaits ? facts(true) : []]);
  const shown = new Set(chosen.map(({ id }) => id));
  const others = current.filter(({ id, sources }) => ![id, ...sources].some((one) => shown.has(one)));
  const lines = [...chosen, ...others.map(({ id, text, valid_from }) => ({ id, text, said_at: valid_from, topic: "Other facts" }))];
  const waits = new Set(ever.filter(({ status }) => status === "pending").flatMap(({ sources }) => sources));
  function entry(line) {
    const { id, text, said_at } = line;
    const quoted = id.includes("/");
    const source = quoted ? h("a", { href: messageLink(id) }, "source") : h("a", { href: memoryLink(id) }, "source and edit");
    const waiting = waits.has(id) && h("span.late", {}, "your words; as a fact it waits for approval");
    const about = h("p.who", {}, dotted(format.date(said_at), source, waiting));
    return h("div.entry", {}, h("div.grow", {}, words("p.said", text), about), quoted && rewording(line, scope));
  }
  function topic([name, all]) {
    const rest = all.slice(LINES_SHOWN);
    const more = rest.length > 0 && lazy(`${rest.length} more`, () => rest.map(entry), { key: `topic ${name}` });
    return [h("h2", {}, TOPICS[name] ?? name), all.slice(0, LINES_SHOWN).map(entry), more];
  }
  if (!lines.length) return h("p.empty", {}, "Annie knows nothing about you yet. Tell her, or add a fact above.");
  return h("div.card.rows", {}, [...Map.groupBy(lines, (line) => line.topic)].map(topic));
}

function change({ change, at, id, text, origin, scope, old_id, old_text }) {
  async function undo() {
    if (change === "added") await close(id);
    else await reopen(old_id ?? id);
    return {
      said: change === "added" ? `Ended: ${text}` : `Back in force: ${old_text ?? text}`,
      undo: () => (change === "ended" ? close(id) : reopen(id)),
    };
  }
  const labels = [CHANGES[change], format.moment(at), change !== "ended" && ORIGINS[origin], scope && `scope ${scope}`];
  return h(
    "div.entry",
    {},
    h(
      "div.grow",
      {},
      h("a.said", { href: memoryLink(id), dir: "auto" }, text),
      old_text && h("p.who", {}, "Was: ", words("bdi", old_text)),
      h("p.who", {}, dotted(labels)),
    ),
    action("Undo", undo, ".plain"),
  );
}

async function lately() {
  const list = await paged("changes", (limit, offset) => get("changes", { limit, offset }), change, { size: CHANGES_SHOWN });
  return list && section("Changed lately", h("div.card.rows", {}, list));
}

export function about(waiting, scope) {
  const more = waiting.length > WAITING_SHOWN && h("a", { href: "#/memory?tab=waiting" }, "See all that wait");
  return [
    later("div.stack", () => profile(scope, waiting.length > 0)),
    waiting.length > 0 && section("Waiting for your approval", waiting.slice(0, WAITING_SHOWN).map(held), more),
    later("div.stack", lately),
  ];
}
