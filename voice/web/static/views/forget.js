// Forgetting can't be undone, so the page first shows what would go, and asks.

import { get, path, post } from "../api.js";
import { button, failure, fill, h, words } from "../dom.js";
import { count, number } from "../format.js";
import { tell } from "../forms.js";
import { load } from "../lists.js";
import { checkEverywhere } from "./account.js";
import { leaveSession } from "./talk.js";

const KINDS = {
  sessions: ["session"],
  messages: ["message"],
  memories: ["memory", "memories"],
  notes: ["note’s lines", "notes’ lines"],
  records: ["technical record"],
  other: ["title or stray line", "titles or stray lines"],
};
const LABELS = { session: "Session", message: "Message", memory: "Memory" };
const [ENDING_MS, ENDING_TRIES] = [300, 30];

const tally = (counts) => Object.keys(KINDS).filter((kind) => counts[kind]).map((kind) => count(counts[kind], ...KINDS[kind])).join(", ");

function account({ counts, preview }) {
  const shown = preview.filter(({ kind }) => kind === "note" || LABELS[kind]);
  const rest = counts.sessions + counts.messages + counts.memories + counts.notes - shown.length;
  const entry = ({ kind, id, text }) =>
    h("li", {}, h("strong", {}, LABELS[kind] ?? ["From the note ", h("bdi", {}, id)]), text && [": ", words("bdi", text)]);
  return [
    h("p", {}, `This erases ${tally(counts)}.`),
    shown.length > 0 && h("ul.preview", { tabindex: 0, "aria-label": "What would go" }, shown.map(entry)),
    rest > 0 && h("p", {}, `${number(rest)} more would go than can be listed here.`),
  ];
}

/** A session that is still being recorded would only be emptied. */
async function finish(session) {
  for (let tries = leaveSession(session) ? ENDING_TRIES : 0; tries-- && !(await get(path`sessions/${session}`)).ended_at; ) {
    await new Promise((resolve) => setTimeout(resolve, ENDING_MS));
  }
}

/** Ask about erasing `what`, a body for /api/forget. Afterwards, go to `route` if one is given. */
export function forget(what, route) {
  const [content, problem] = [h("div.stack"), h("div.problem")];
  const yes = button("Forget", erase, ".danger");
  const dialog = h(
    "dialog",
    { "aria-label": "Forget", onclose: () => dialog.remove() },
    h("div.stack", {}, h("h2", {}, "Forget for good?"), content, problem, h("div.row", {}, button("Cancel", () => dialog.close()), yes)),
  );

  async function erase() {
    yes.disabled = true;
    try {
      if (what.session) await finish(what.session);
      const { counts } = await post("forget", { ...what, confirm: true });
      if (route && dialog.open) location.replace(route);
      dialog.close();
      tell(`Forgot ${tally(counts) || "nothing"}.`);
      checkEverywhere();
    } catch (error) {
      fill(problem, failure(error));
      yes.disabled = false;
    }
  }

  yes.hidden = true;
  document.body.append(dialog);
  dialog.showModal();
  load(content, async () => {
    const plan = await post("forget", { ...what, confirm: false });
    yes.hidden = !tally(plan.counts);
    return yes.hidden ? h("p", {}, "Nothing matches.") : account(plan);
  });
}
