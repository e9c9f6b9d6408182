// Today: running timers, the agenda and the lists.

import { get, patch, path, post } from "../api.js";
import { dotted, h, section, select, title, words } from "../dom.js";
import * as format from "../format.js";
import { action, folded, form, input, overtaken } from "../forms.js";
import { later, lazy, paged, slices } from "../lists.js";
import { go, link } from "../place.js";
import { scopePicker } from "./search.js";

const KINDS = { reminder: "Reminder", event: "Event", loop: "To do", timer: "Timer" };
const STATES = { rang: "rang", missed: "missed", done: "Done", cancelled: "Cancelled" };
const MINUTES = [1, 5, 10, 25];
const SHOWN = 10;

const when = ({ due_at, all_day }) => (due_at ? ` for ${all_day ? format.date(due_at) : format.moment(due_at)}` : "");

/** The view's changes, all within one scope. */
function changes(scope) {
  const to = (id, verb) => post(`${path`agenda/${id}`}/${verb}`, undefined, { scope });
  const end = (verb, word) => async ({ id, text, repeat, due_at }) => {
    const now = await to(id, verb);
    const undo = () => to(id, "reopen");
    if (!repeat || now.state !== "open") return { said: `${word}: ${text}`, undo };
    return { said: `Done for today: ${text}. The next is set${when(now)}.`, undo: now.due_at !== due_at && undo };
  };
  const open = async (route) => (await get(route, { scope })).flatMap((one) => one.items ?? one);
  async function add(route, json, words) {
    const before = await open(route);
    const item = await post(route, json, { scope });
    if (before.some(({ id }) => id === item.id)) return { said: `That was there already: ${item.text}` };
    return { said: words(item), undo: () => to(item.id, "cancel") };
  }
  return {
    done: end("done", "Done"),
    cancel: end("cancel", "Removed"),
    reopen: async ({ id, text }) => (await to(id, "reopen")) && { said: `Open again: ${text}` },
    plan: (json) => add("agenda", json, (item) => `${KINDS[item.kind]} ${item.due_at ? "set" : "added"}${when(item)}.`),
    list: (json) => add("lists", json, ({ text }) => `On the list: ${text}`),
    /** The item as it now stands, under whatever id, or nothing if it is over. */
    async latest({ id, kind }) {
      const items = await open(kind ? "agenda" : "lists");
      const same = items.find((one) => one.id === id);
      const versions = same ? [] : await get(path`memories/${id}/history`).catch(() => []);
      return same ?? items.find((one) => versions.some((version) => version.id === one.id));
    },
    async edit(item, { text = item.text, at }) {
      // The time goes first, since it is what may be refused.
      let now = at ? await patch(path`agenda/${item.id}`, { at }, { scope }) : item;
      if (text !== item.text) now = { ...now, id: (await patch(path`memories/${now.id}`, { text })).id };
      if (!at) return { said: "Saved." };
      return { said: now.repeat ? `Every turn has moved: ${format.repeat(now.repeat)}, next set${when(now)}.` : `Now set${when(now)}.` };
    },
    async reword(name, item, text) {
      const { id } = await post("lists", { name, text }, { scope });
      if (id !== item.id) await to(item.id, "cancel");
      return { said: `Changed to: ${text}` };
    },
  };
}

function tick(item, does) {
  // Of a repeat, only today's turn can be ticked off.
  const isDue = () => item.state !== "open" || (item.kind === "reminder" && format.isoDay(item.due_at) <= format.isoDay(Date.now()));
  if (item.repeat && !isDue()) return h("span.repeats", { "aria-hidden": "true" }, "↻");
  const element = action("", () => does.done(item), ".tick");
  element.ariaLabel = `Done: ${item.text}`;
  return element;
}

/** An item's form. An edit over a newer version is refused, and a second press edits that one. */
function editing(item, does, fields, save) {
  let seen = item;
  const unlessChanged = (work) => async (values) => {
    const now = await does.latest(seen);
    if (!now) throw new Error("This was done, removed or replaced elsewhere. Nothing was changed. Cancel shows how it stands.");
    if (now.id === seen.id) return work({ ...values, text: values.text === item.text ? now.text : values.text }, now);
    seen = now;
    throw overtaken(`${now.text}${now.due_at ? `, set${when(now)}` : ""}${now.repeat ? `, ${format.repeat(now.repeat)}` : ""}`);
  };
  return folded("Edit", `item ${item.id}`, fields, { Save: unlessChanged(save), Remove: unlessChanged((_, now) => does.cancel(now)) });
}

function editor(item, does) {
  const fields = () => [
    item.kind !== "timer" && input("Text", "text", { value: item.text }),
    input("New time", "at", { required: false, placeholder: item.kind === "timer" ? "in 10 minutes" : "New time, in words" }),
    item.repeat && h("p.who.wide", {}, "A new time moves every turn."),
  ];
  return editing(item, does, fields, (values, now) => does.edit(now, values));
}

const timer = (item, does) =>
  h(
    "div.entry.timer",
    {},
    h("time.clock", { role: "timer", datetime: item.due_at }, format.countdown(item.due_at)),
    h("div.grow", {}, words("p.said", item.text), h("p.who", {}, `Rings at ${format.time(item.due_at)}`)),
    action("Cancel", () => does.cancel(item), ".plain"),
    editor(item, does),
  );

function dayOf({ due_at }) {
  if (!due_at) return "Any time";
  return format.isoDay(due_at) < format.isoDay(Date.now()) ? "Earlier" : format.day(due_at);
}

function entry(item, above, does) {
  const { kind, text, due_at, all_day, repeat, state } = item;
  const day = dayOf(item);
  const facts = [
    day === "Earlier" && format.date(due_at),
    due_at && !all_day && format.time(due_at),
    KINDS[kind],
    repeat && format.repeat(repeat),
    STATES[state] && h("span.late", {}, STATES[state]),
  ];
  return [
    (!above || day !== dayOf(above)) && h("h2", {}, day),
    h("div.entry", {}, tick(item, does), h("div.grow", {}, words("p.said", text), h("p.who", {}, dotted(facts))), editor(item, does)),
  ];
}

async function finished(scope, does) {
  const over = (await get("agenda", { scope, all: true })).filter(({ state }) => state === "done" || state === "cancelled");
  const row = (item) =>
    h(
      "div.entry",
      {},
      h("div.grow", {}, words("p.said", item.text), h("p.who", {}, dotted(STATES[item.state], item.due_at && format.date(item.due_at)))),
      item.kind !== "timer" && action("Reopen", () => does.reopen(item), ".plain"),
    );
  return h("div.card.rows", {}, await paged("finished", slices(over.reverse()), row, { none: "Nothing yet.", size: SHOWN }));
}

async function agenda(scope, does) {
  const items = await get("agenda", { scope });
  const running = ({ kind, state }) => kind === "timer" && state === "open";
  const start = (minutes) =>
    action(`${minutes} min`, () => does.plan({ kind: "timer", text: `${minutes}-minute timer`, at: `in ${minutes} minutes` }));
  const rest = slices(items.filter((item) => !running(item)));
  const none = "Nothing is planned. Say “remind me to…”, or add it above.";
  return [
    items.some(running) && h("div.card.rows", { role: "group", "aria-label": "Timers" }, items.filter(running).map((item) => timer(item, does))),
    h("div.row.writes", { "data-key": "timers" }, h("span.who", {}, "Timer"), MINUTES.map(start)),
    form(
      "new item",
      [
        h("div.wide.row", {}, input("What", "text", { placeholder: "Add something to do" })),
        input("When", "at", { required: false, placeholder: "When, in words" }),
        select({ name: "kind", "aria-label": "Kind" }, KINDS),
      ],
      { Add: ({ text, at, kind }) => does.plan({ text, kind: kind === "reminder" && !at.trim() ? "loop" : kind, at: at.trim() || undefined }) },
    ),
    h("div.card.rows", {}, await paged("agenda", rest, (item, above) => entry(item, above, does), { none, size: SHOWN })),
    lazy("Done and cancelled", () => finished(scope, does), { key: "finished" }),
  ];
}

async function list({ name, items }, does) {
  const row = (item) =>
    h(
      "div.entry",
      {},
      tick(item, does),
      words("p.said.grow", item.text),
      editing(item, does, () => input("Text", "text", { value: item.text }), ({ text }, now) => does.reword(name, now, text)),
    );
  return h(
    "article.card.rows",
    { "data-key": `list ${name}` },
    words("h3", name),
    await paged(`list ${name}`, slices(items), row),
    form(`add to ${name}`, input(`Add to ${name}`, "text", { placeholder: "Another item" }), { Add: ({ text }) => does.list({ name, text }) }),
  );
}

async function lists(scope, does) {
  const found = await get("lists", { scope });
  const fields = () => [input("Name of the list", "name", { placeholder: "Shopping" }), input("First item", "text", { placeholder: "First item" })];
  return [await Promise.all(found.map((one) => list(one, does))), folded("New list", "new list", fields, { Add: does.list })];
}

export function render(_, { scope }) {
  const does = changes(scope);
  return [
    h(
      "div",
      {},
      title("Today", later("span", () => scopePicker(scope, (scope) => go(link("today", { scope }))))),
      h("p.quiet", {}, format.fullDate(Date.now())),
    ),
    later("div.stack", () => agenda(scope, does)),
    section("Lists", later("div.stack", () => lists(scope, does))),
    window.Notification?.permission === "default" &&
      h("p.who", {}, "To be told while this tab is hidden, ", h("a", { href: "#/settings" }, "allow notifications"), "."),
  ];
}

setInterval(() => {
  for (const clock of document.querySelectorAll(".clock")) clock.textContent = format.countdown(clock.dateTime);
}, 500);
