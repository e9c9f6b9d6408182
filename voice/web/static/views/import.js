// Bringing history in, by choosing files or dropping them anywhere, and taking it out.

import { address, request, worded } from "../api.js";
import { button, failure, h, title, words } from "../dom.js";
import { count, number } from "../format.js";
import { lazy } from "../lists.js";
import { announce, keep, kept, newId } from "../tab.js";
import { sessionLink } from "./lines.js";

const KEPT_REPORTS = 20;
const OUTCOMES = { added: "Added", changed: "Changed", known: "Already here" };
const LISTED_OPEN = 5;

const files = new Map(); // by the id of their upload, for sending again
let uploads; // newest first: {id, name}, and then its `report` or its `error`
let queue = Promise.resolve();

const all = () => (uploads ??= kept("imports", []));

function changed() {
  const unfinished = { error: "The page was reloaded before this import had reported. Importing it again doubles nothing." };
  keep("imports", all().slice(0, KEPT_REPORTS).map((one) => (one.report || one.error ? one : { ...one, ...unfinished })));
  if (location.hash === "#/import") announce("changed");
}

function send(upload, me = kept("my name")) {
  const file = files.get(upload.id);
  upload.report = upload.error = undefined;
  changed();
  queue = queue.then(async () => {
    const query = { name: file.name, me, modified: Math.max(0, Math.floor(file.lastModified / 1000)) };
    await request("POST", "import", { query, body: file }).then(
      (report) => (upload.report = report),
      ({ message }) => (upload.error = message),
    );
    changed();
  });
}

export function importFiles(chosen) {
  for (const file of chosen) {
    all().unshift({ id: newId(), name: file.name });
    files.set(uploads[0].id, file);
    send(uploads[0]);
  }
}

function totals(report) {
  const parts = [
    report.messages && `${count(report.sessions, "new session")}, ${count(report.messages, "new message")}.`,
    report.memories && `${count(report.memories, "memory or note", "memories and notes")} added.`,
    report.revised && `${count(report.revised, "message")} changed.`,
    report.known && `${count(report.known, "conversation was", "conversations were")} already here.`,
    report.erased && `${count(report.erased, "message was", "messages were")} kept out, because you had Annie forget ${report.erased > 1 ? "them" : "it"}.`,
  ];
  return parts.filter(Boolean).join(" ") || "Nothing was added.";
}

function details(upload) {
  const { id, name, report } = upload;
  const remark = (kind) => ({ file, reason }) => h(kind, {}, h("bdi", {}, file), " ", h("bdi", {}, worded(reason)), ".");
  const sessions = ([outcome, label]) => {
    const found = report.conversations.filter((one) => one.outcome === outcome);
    const total = { added: report.sessions, known: report.known }[outcome] ?? found.length;
    const links = () => found.map((one) => h("a", { href: sessionLink(one.session), dir: "auto" }, one.title || name));
    const heading = `${label}: ${total > found.length ? `the first ${found.length} of ` : ""}${number(total)}`;
    return found.length > 0 && lazy(heading, links, { key: `${id} ${outcome}`, open: found.length <= LISTED_OPEN });
  };
  const speakers = [...new Set(report.conversations.flatMap((one) => one.speakers))].slice(0, 12);
  const choice = (speaker) => (files.has(id) ? button(words("bdi", speaker), () => send(upload, speaker)) : words("bdi", speaker));
  const passed = () => report.ignored_files.map(({ file }) => words("p.who", file));
  return [
    Object.entries(OUTCOMES).map(sessions),
    speakers.length > 0 &&
      h("div.notice", {}, h("span", {}, files.has(id) ? "Which of these are you?" : "Import it again under your name:"), speakers.map(choice)),
    report.skipped.map(remark("p.notice")),
    report.rejected > report.skipped.length && h("p.notice", {}, `${number(report.rejected - report.skipped.length)} more were skipped.`),
    report.notes.filter(({ reason }) => !reason.includes("--me")).map(remark("p.who")), // the choice above says that
    report.ignored > 0 && lazy(`${count(report.ignored, "attachment or other file", "attachments and other files")} left aside`, passed),
  ];
}

function card(upload) {
  const { id, name, report, error } = upload;
  return h(
    "article.card",
    { "data-key": id },
    h("p", {}, words("strong", name), `: ${report ? totals(report) : error ? "not imported." : "importing…"}`),
    report && details(upload),
    error && failure({ message: error }, files.has(id) && button("Try again", () => send(upload))),
  );
}

export function render() {
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange: () => importFiles([...picker.files]) });
  const oninput = ({ target }) => keep("my name", target.value);
  return [
    title("Import and export"),
    h(
      "section.stack",
      { "aria-label": "Import and export" },
      h(
        "div.import",
        { "data-key": "import" },
        h("p.writes", {}, "Drop exports from ChatGPT, Claude, WhatsApp and others here, or meeting captions. Importing a file twice doubles nothing."),
        h(
          "div.row",
          {},
          button("Import files", () => picker.click(), ".primary.writes"),
          h("a.button", { href: address("api/export"), download: true }, "Export everything"),
        ),
        h("label.writes", {}, "My name in them", h("input", { name: "me", dir: "auto", maxlength: 200, value: kept("my name"), oninput })),
        picker,
      ),
      h("div.stack", { role: "status" }, all().map(card)),
    ),
  ];
}

// A title may be among what was erased.
addEventListener("forgot", () => {
  uploads = all().filter(({ report }) => !report);
  keep("imports");
});
