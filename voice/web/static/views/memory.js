// Memory: what Annie knows, what waits for approval, and what her next call would start with.

import { get, path, post, request, timezone } from "../api.js";
import { button, h, later, paged, words } from "../dom.js";
import * as format from "../format.js";
import { form, go, textBox } from "./edit.js";
import { forget } from "./forget.js";
import { influence } from "./influence.js";
import { memoryLink, provenance } from "./lines.js";
import { notes } from "./notes.js";

const KINDS = {
  fact: { tab: "Facts", example: "I’m allergic to peanuts", close: "No longer true" },
  rule: { tab: "Rules", example: "Always use metric units", close: "End this rule" },
  loop: { tab: "Loops", example: "Call the dentist on Friday", close: "Mark as done" },
  procedure: { tab: "Procedures", close: "Retire" },
};
const NO_BRIEFING = {
  empty: "There is nothing to tell her yet.",
  off: "Memory is switched off, so calls start with no briefing.",
  unavailable: "Memory can’t be reached just now.",
};

export function render([id], { tab = "fact", all }) {
  if (id) return detail(id);
  const tabs = [...Object.entries(KINDS).map(([kind, one]) => [kind, one.tab]), ["notes", "Notes"], ["briefing", "Next briefing"]];
  const link = ([name, label]) => h("a", { href: `#/memory?tab=${name}`, "aria-current": name === tab && "true" }, label);
  const content = () => (tab === "notes" ? notes() : Object.hasOwn(KINDS, tab) ? list(tab, all) : briefing());
  return [
    h("h1", { tabindex: -1 }, "Memory"),
    later("div.stack", () => pending().catch(() => null)), // the list below reports an outage
    h("nav", { "aria-label": "Memory" }, tabs.map(link)),
    later("div.stack", content),
    forgetWords(),
  ];
}

const decisions = (id) =>
  form([], { Approve: () => post(path`memories/${id}/approve`), Reject: () => post(path`memories/${id}/reject`) });

async function pending() {
  const waiting = await get("memories/pending");
  const card = (one) =>
    h(
      "article.card.waiting",
      {},
      words("p.said", one.text),
      provenance(one.kind, one.at, one.origin),
      h("p.who", {}, one.why),
      decisions(one.id),
    );
  return waiting.length > 0 && [h("h2", {}, "Waiting for your approval"), waiting.map(card)];
}

function about(memory) {
  const ended = memory.valid_to ? `Until ${format.date(memory.valid_to)}` : "Not current";
  const labels = [
    memory.status !== "active" ? memory.status : !memory.current && ended,
    memory.subject !== "user" && `About ${memory.subject}`,
    memory.scope && `Scope ${memory.scope}`,
  ];
  return provenance(labels, memory.valid_from, memory.origin, memory.sources);
}

const card = (memory) =>
  h(
    memory.current ? "article.card" : "article.card.past",
    {},
    h("a.said", { href: memoryLink(memory.id), dir: "auto" }, memory.text),
    about(memory),
  );

async function list(kind, all) {
  const { example } = KINDS[kind];
  const text = h("input.grow", { name: "text", dir: "auto", required: true, placeholder: example, "aria-label": `New ${kind}` });
  const toggle = `#/memory?tab=${kind}${all ? "" : "&all=true"}`;
  return [
    example && form([text], { Add: (fields) => post("memories", { ...fields, kind }) }),
    await paged((limit, offset) => get("memories", { kind, all, limit, offset }), card, `No ${kind}s yet.`),
    h("a.who", { href: toggle }, all ? "Show only what is current" : "Show past and scoped ones too"),
  ];
}

async function briefing() {
  const { text, status } = await get("briefing", { timezone });
  if (!text) return h("p.empty", {}, NO_BRIEFING[status]);
  // Line by line, since each may run in its own direction.
  return h("div.card.briefing", {}, text.split("\n").map((line) => words("p.said", line || " ")));
}

function forgetWords() {
  const phrase = h("input.grow", { dir: "auto", required: true, "aria-label": "Words to forget", placeholder: "A name or a phrase" });
  function onsubmit(event) {
    event.preventDefault();
    forget({ matching: phrase.value }, go);
  }
  return h(
    "details.writes",
    {},
    h("summary", {}, "Forget something"),
    h("form.row", { onsubmit }, phrase, h("button", {}, "Show what would go")),
  );
}

async function detail(id) {
  const route = path`memories/${id}`;
  const [memory, history] = await Promise.all([get(route), get(`${route}/history`)]);
  const edit = form([textBox("Text", memory.text)], {
    Save: async (json) => memoryLink((await request("PATCH", route, { json })).id),
    [KINDS[memory.kind].close]: () => post(`${route}/close`),
  });
  const erase = () => forget({ memory: id }, () => go(`#/memory?tab=${memory.kind}`));
  return [
    h("div", {}, h("h1", { tabindex: -1, dir: "auto" }, memory.text), about(memory)),
    memory.status === "pending" ? decisions(id) : memory.current && edit,
    later("div", () => influence(id, memory.text)),
    history.length > 1 && h("section.stack", {}, h("h2", {}, "History"), history.toReversed().map(card)),
    h("div.writes", {}, button("Forget this…", erase, ".danger")),
  ];
}
