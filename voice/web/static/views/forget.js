// Forgetting can't be undone, so the page first shows what would go, and asks.

import { post } from "../api.js";
import { button, failure, fill, h, load, words } from "../dom.js";
import { count } from "../format.js";

const KINDS = {
  sessions: ["session"],
  messages: ["message"],
  memories: ["memory", "memories"],
  notes: ["note"],
  records: ["tool call, summary or trace", "tool calls, summaries and traces"],
  other: ["other record"],
};

/** Ask about erasing `what`, a body for /api/forget, and call `done` if it was erased. */
export function forget(what, done) {
  const content = h("div.stack");
  const dialog = h(
    "dialog",
    { "aria-label": "Forget", onclose: () => dialog.remove() },
    h("div.stack", {}, h("h2", {}, "Forget for good?"), content),
  );
  const actions = h("div.row", {}, button("Cancel", () => dialog.close()));
  dialog.firstChild.append(actions);

  async function erase({ currentTarget }) {
    currentTarget.disabled = true;
    try {
      await post("forget", { ...what, confirm: true });
      dialog.close();
      done();
    } catch (error) {
      fill(content, failure(error));
      currentTarget.disabled = false;
    }
  }

  document.body.append(dialog);
  dialog.showModal();
  load(content, async () => {
    const { counts, preview } = await post("forget", { ...what, confirm: false });
    if (!Object.values(counts).some(Boolean)) return h("p", {}, "Nothing matches.");
    const going = Object.keys(KINDS).filter((kind) => counts[kind]);
    actions.append(button("Forget", erase, ".danger"));
    return [
      h("p", {}, `This erases ${going.map((kind) => count(counts[kind], ...KINDS[kind])).join(", ")}.`),
      h("ul.preview", { tabindex: 0 }, preview.map(({ text }) => text && words("li", text))),
    ];
  });
}
