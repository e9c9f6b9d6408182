// The files that the model keeps under /memories, with their versions.

import { get, request } from "../api.js";
import { h, lazy, paged, words } from "../dom.js";
import * as format from "../format.js";
import { form, textBox } from "./edit.js";
import { influence } from "./influence.js";
import { provenance } from "./lines.js";

const save = (json) => request("PUT", "notes", { json });

function card(note) {
  const { path, scope } = note;
  const version = (one) => [
    provenance(`Version ${one.version}`, one.at, one.origin, [one.source]),
    words("p.said", one.text ?? "Deleted."),
  ];
  const edit = () =>
    form([textBox(`Text of ${path}`, note.text)], {
      Save: ({ text }) => save({ path, scope, text }),
      Delete: () => request("DELETE", "notes", { query: { path, scope } }),
    });
  return h(
    "article.card",
    {},
    words("strong", path),
    words("p.said", note.text),
    provenance(scope && `Scope ${scope}`, note.at, note.origin, [note.source]),
    h(
      "div.folds",
      {},
      lazy("Edit", edit, ".writes"),
      lazy(format.count(note.version, "version"), () =>
        paged((limit, offset) => get("notes/versions", { path, scope, limit, offset }), version),
      ),
      lazy("Influence", () => influence(path, path)),
    ),
  );
}

export async function notes() {
  const path = h("input.wide", { name: "path", value: "/memories/", required: true, "aria-label": "Path" });
  return [
    lazy("New note", () => form([path, textBox("Text of the note")], { Save: save }), ".writes"),
    await paged((limit, offset) => get("notes", { all: true, limit, offset }), card, "No notes yet."),
  ];
}
