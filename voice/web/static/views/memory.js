// Memory: what Annie knows, by topic and by kind, and what her next call would start with.

import { get, patch, path, post } from "../api.js";
import { button, h, section, title, words } from "../dom.js";
import * as format from "../format.js";
import { action, form, input, overtaken, textBox } from "../forms.js";
import { later, lazy, paged } from "../lists.js";
import { go, link } from "../place.js";
import { kept } from "../tab.js";
import { about, close, decisions, held, reopen } from "./about.js";
import { forget } from "./forget.js";
import { influence } from "./influence.js";
import { memoryLink, provenance } from "./lines.js";
import { notes } from "./notes.js";
import { results, scopePicker, searchForm } from "./search.js";

const KINDS = {
  fact: { tab: "Facts", example: "Add a fact about you", close: "No longer true", closed: "Until" },
  rule: { tab: "Rules", example: "Add a rule: use metric units", close: "End this rule", closed: "Until" },
  loop: { tab: "Loops", example: "Add something left open", close: "Mark as done", closed: "Done" },
  procedure: { tab: "Procedures", close: "Retire", closed: "Retired" },
};
const NO_BRIEFING = {
  empty: "There is nothing to tell her yet.",
  off: "Memory is switched off, so calls start with no briefing.",
  unavailable: "Memory can’t be reached just now.",
};
const MOST_COUNTED = 99;

export async function render([id], asked) {
  if (id) return detail(id);
  const { q, tab = "about", scope } = asked;
  if (q) return [title("Memory"), searchForm("memory", asked), later("div.stack", () => results("memory", asked))];
  const [waiting, picker] = await Promise.all([
    get("memories/pending", { limit: MOST_COUNTED + 1 }).catch(() => []), // the content reports an outage
    scopePicker(scope, (scope) => go(link("memory", { tab, scope }))),
  ]);
  const kinds = Object.entries(KINDS).map(([kind, one]) => [kind, [one.tab, () => list(kind, asked)]]);
  const tabs = new Map([
    ["about", ["About you", () => [adding("fact", scope), about(waiting, scope)]]],
    ["waiting", [`Waiting (${waiting.length > MOST_COUNTED ? `${MOST_COUNTED}+` : waiting.length})`, allWaiting]],
    ...kinds,
    ["notes", ["Notes", () => notes(asked)]],
    ["briefing", ["Next briefing", () => briefing(scope)]],
  ]);
  const anchor = ([name, [label]]) =>
    (name !== "waiting" || name === tab || waiting.length > 0) &&
    h("a", { href: link("memory", { tab: name, scope }), "aria-current": name === tab && "true" }, label);
  return [
    title("Memory", picker, forgetWords()),
    searchForm("memory", asked),
    h("nav.tabs", { "aria-label": "Memory" }, [...tabs].map(anchor)),
    later("div.stack", (tabs.get(tab) ?? tabs.get("about"))[1]),
  ];
}

const allWaiting = () =>
  paged("waiting", (limit, offset) => get("memories/pending", { limit, offset }), held, { none: "Nothing waits for approval." });

function standing(memory) {
  const word = memory.superseded_by ? "Replaced" : KINDS[memory.kind].closed;
  const labels = [
    memory.status !== "active" ? memory.status : memory.valid_to && `${word} ${format.date(memory.valid_to)}`,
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
    standing(memory),
  );

function adding(kind, scope) {
  const { example } = KINDS[kind];
  async function Add({ text }) {
    const { outcome, id, message } = await post("memories", { text, kind, scope });
    if (outcome !== "saved") return { said: outcome === "merged" ? "Annie knew that already." : message };
    const old = (await get(path`memories/${id}/history`).catch(() => [])).findLast((one) => one.superseded_by === id);
    return old ? { said: `Added, in place of: ${old.text}`, undo: () => reopen(old.id) } : { said: "Added.", undo: () => close(id) };
  }
  return example && form(`new ${kind}`, input(`New ${kind}`, "text", { placeholder: example }), { Add });
}

async function list(kind, { all, scope }) {
  const fetch = (limit, offset) => get("memories", { kind, all, scope, limit, offset });
  const toggle = link("memory", { tab: kind, scope, all: all ? "" : true });
  return [
    adding(kind, scope),
    h("a.who", { href: toggle }, all ? "Show only what is current" : "Show past and scoped ones too"),
    await paged(kind, fetch, card, { none: `No ${kind}s yet.` }),
  ];
}

async function briefing(scope) {
  const { text, status } = await get("briefing", { scope });
  if (status === "unavailable") throw new Error(NO_BRIEFING[status]);
  if (!text) return h("p.empty", {}, NO_BRIEFING[status]);
  // Line by line, since each may run in its own direction.
  return h("div.card.briefing", {}, text.split("\n").map((line) => words("p.said", line || " ")));
}

function forgetWords() {
  const phrase = input("Words to forget", "phrase", { placeholder: "A name or a phrase" });
  const inside = h("input", { type: "checkbox" });
  function onsubmit(event) {
    event.preventDefault();
    forget({ matching: phrase.value, whole_words: !inside.checked });
  }
  const asking = h("form.row", { onsubmit }, phrase, h("button", {}, "Show what would go"), h("label", {}, inside, "Also inside longer words"));
  return lazy("Forget something", () => asking, { kind: ".writes" });
}

/** The form of a memory. An edit over a newer version is refused, and a second press edits that one. */
function editing(memory) {
  let { id } = memory;
  async function change(work) {
    try {
      return await work();
    } catch (error) {
      const history = error.status === 400 ? await get(path`memories/${id}/history`) : [];
      if (history.find((one) => one.id === id)?.current !== false) throw error;
      const newer = history.findLast(({ current }) => current);
      if (!newer) throw new Error("This was ended elsewhere. Nothing was changed.");
      id = newer.id;
      throw overtaken(newer.text);
    }
  }
  const back = (to) => async () => ({ route: memoryLink((await reopen(to)).id) });
  return form(`memory ${id}`, textBox("Text", memory.text), {
    Save: ({ text }) =>
      change(async () => {
        const now = (await patch(path`memories/${id}`, { text })).id;
        return { said: "Saved. The old words stay in its history.", undo: now !== id && back(id), route: memoryLink(now) };
      }),
    [KINDS[memory.kind].close]: () =>
      change(async () => ({ said: memory.kind === "loop" ? "Marked as done." : "Ended.", undo: back(id), route: memoryLink((await close(id)).id) })),
  });
}

async function detail(id) {
  const route = path`memories/${id}`;
  const [memory, history] = await Promise.all([get(route), get(`${route}/history`)]);
  const again = async () => ({ said: `Back in force: ${(await reopen(id)).text}` });
  return [
    h("div", {}, title(memory.text), standing(memory)),
    memory.status === "pending" && decisions(id, memory.text),
    (memory.current || kept(`draft memory ${id}`)) && editing(memory),
    memory.status === "active" && !memory.current && h("div", {}, action("Reopen", again, ".primary")),
    later("div", () => influence(id, memory.text)),
    history.length > 1 && section("History", history.toReversed().map(card)),
    h("div.writes", {}, button("Forget this…", () => forget({ memory: id }, link("memory", { tab: memory.kind })), ".danger")),
  ];
}
