// Bringing history in, by choosing files or dropping them on the view, and taking it out.

import { address, request } from "../api.js";
import { button, failure, fill, h, load } from "../dom.js";
import { count } from "../format.js";

let receive; // takes dropped files to the import form that is showing

function outcome(file, report) {
  const added = `${count(report.sessions, "new session")}, ${count(report.messages, "new message")}`;
  const memories = report.memories ? `, ${count(report.memories, "memory", "memories")}` : "";
  const remark = (kind) => (one) => h(kind, {}, h("bdi", {}, one.file), ": ", h("bdi", {}, one.reason));
  return [
    h("p", {}, h("bdi", {}, file.name), `: ${added}${memories}.`),
    report.skipped.map(remark("p.notice")),
    [...report.notes, ...report.ignored_files].map(remark("p.who")),
  ];
}

/** The import form. After an import, it loads `refresh()` into `results`. */
export function importer(results, refresh) {
  const me = h("input", { dir: "auto", size: 12, maxlength: 200 });
  const report = h("div.stack", { role: "status" });
  const picker = h("input", { type: "file", multiple: true, hidden: true });

  receive = async (files) => {
    for (const file of files) {
      const row = h("div", {}, "Importing ", h("bdi", {}, file.name), "…");
      report.append(row);
      row.scrollIntoView({ block: "nearest" });
      const sent = request("POST", "import", { query: { name: file.name, me: me.value }, body: file });
      fill(row, await sent.then((answer) => outcome(file, answer), failure));
    }
    await load(results, refresh);
    report.scrollIntoView({ block: "nearest" });
  };
  picker.onchange = () => {
    receive([...picker.files]);
    picker.value = "";
  };

  return h(
    "section.import",
    { "aria-label": "Import and export" },
    h("p.writes", {}, "Drop exports from ChatGPT, Claude and others here, or meeting captions."),
    h(
      "div.row",
      {},
      button("Import files", () => picker.click(), ".writes"),
      h("a.button", { href: address("api/export"), download: true }, "Export everything"),
      h("label.writes", {}, "My name in captions", me),
    ),
    picker,
    report,
  );
}

export const importFiles = (files) => receive(files);
