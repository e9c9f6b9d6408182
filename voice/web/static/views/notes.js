// The files that the model keeps under /memories, with their versions.

import { get, request } from "../api.js";
import { h, words } from "../dom.js";
import * as format from "../format.js";
import { folded, input, textBox } from "../forms.js";
import { lazy, paged } from "../lists.js";
import { influence } from "./influence.js";
import { provenance } from "./lines.js";

const NONE = "none"; // the base of a note that is new

// `base` is the id of the version that a change was made to. The server refuses it over any other.
const put = (path, scope, text, base) => request("PUT", "notes", { json: { path, scope, text, base } });
const remove = (path, scope, base) => request("DELETE", "notes", { query: { path, scope, base } });
const latest = async (path, scope) => (await get("notes/versions", { path, scope, limit: 1 }))[0];

/** Make a change. If another came first, show that one, and let a second press go over it. */
async function change(form, path, scope, work) {
  const { base } = form.elements;
  // What was seen of one path says nothing of another.
  const seen = base.dataset.path === path ? JSON.parse(base.dataset.seen) : { id: base.value };
  try {
    return await work(seen);
  } catch (error) {
    if (error.status !== 409) throw error;
    const { id, text } = await latest(path, scope);
    Object.assign(base.dataset, { path, seen: JSON.stringify({ id: text === null ? NONE : id, text }) });
    const what = text === null ? "This note was deleted elsewhere." : seen.id === NONE ? "A note with that path exists already, and reads as below." : "This note was changed elsewhere, and now reads as below.";
    throw Object.assign(new Error(`${what} Nothing was changed. Press again to go ahead anyway.`), { newer: text });
  }
}

const save = (form, path, scope, text, old) =>
  change(form, path, scope, async ({ id: base, text: before = old }) => {
    const { id } = await put(path, scope, text, base);
    return { said: `Saved ${path}.`, undo: () => (base === NONE ? remove(path, scope, id) : put(path, scope, before, id)) };
  });

const hidden = (value) => h("input", { type: "hidden", name: "base", value });

function card(note, wanted) {
  const { id, path, scope, text } = note;
  const key = `${scope ?? ""}:${path}`;
  const version = (one) => [
    provenance(`Version ${one.version}`, one.at, one.origin, [one.source]),
    words("p.said", one.text ?? "Deleted."),
  ];
  const versions = () => paged(`versions ${key}`, (limit, offset) => get("notes/versions", { path, scope, limit, offset }), version);
  const edit = folded("Edit", `note ${key}`, () => [textBox(`Text of ${path}`, text), hidden(id)], {
    Save: (values, form) => save(form, path, scope, values.text, text),
    Delete: (_, form) =>
      change(form, path, scope, async ({ id: base, text: before = text }) => {
        if (base !== NONE) await remove(path, scope, base);
        return { said: `Deleted ${path}.`, undo: base !== NONE && (() => put(path, scope, before, NONE)) };
      }),
  });
  const linked = wanted === id || wanted === path;
  return h(
    "article.card",
    linked ? { "data-focus": true, tabindex: -1 } : {},
    words("strong", path),
    words("p.said", text),
    provenance(scope && `Scope ${scope}`, note.at, note.origin, [note.source]),
    h(
      "div.folds",
      {},
      edit,
      lazy(format.count(note.version, "version"), versions, { key: `versions ${key}` }),
      lazy("Influence", () => influence(path, path), { key: `influence ${key}` }),
    ),
  );
}

export async function notes({ note: wanted, scope }) {
  const fields = () => [h("div.wide.row", {}, input("Path", "path", { value: "/memories/" })), textBox("Text of the note"), hidden(NONE)];
  const fetch = (limit, offset) => get("notes", { all: true, scope, limit, offset });
  return [
    folded("New note", "new note", fields, { Save: ({ path, text }, form) => save(form, path, scope, text) }),
    await paged("notes", fetch, (note) => card(note, wanted), { none: "No notes yet.", size: wanted && 1000 }),
  ];
}
