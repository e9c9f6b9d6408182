// Shows the view that the address names, such as #/today or #/session/ID/MESSAGE.

import { byId, fill, h } from "./dom.js";
import { restoreDrafts } from "./forms.js";
import { install } from "./install.js";
import { load, settled } from "./lists.js";
import { arrive, dropAnswers, keepPlaces, place, restorePlaces } from "./place.js";
import { admitted, check, followLink } from "./views/account.js";
import { render as history } from "./views/history.js";
import { importFiles, render as transfer } from "./views/import.js";
import { render as memory } from "./views/memory.js";
import { listen } from "./views/rings.js";
import { render as session } from "./views/session.js";
import { render as settings } from "./views/settings.js";
import { shown as talkShown, start as startTalk } from "./views/talk.js";
import { render as today } from "./views/today.js";

const VIEWS = new Map([
  ["today", { tab: "today", title: "Today", render: today }],
  ["history", { tab: "history", title: "History", render: history }],
  ["session", { tab: "history", title: "Session", render: session }],
  ["import", { tab: "history", title: "Import and export", render: transfer }],
  ["memory", { tab: "memory", title: "Memory", render: memory }],
  ["settings", { tab: "settings", title: "Settings", render: settings }],
]);

const browse = byId("browse");
let admission;
let latest; // the column that was asked for last

async function admit() {
  if (!(await admitted())) return false;
  restorePlaces();
  startTalk();
  listen();
  return true;
}

function route() {
  const [path, query] = location.hash.slice(2).split("?");
  const [name, ...parts] = path.split("/");
  const view = VIEWS.get(name);
  const draw = () => view.render(parts.map(decodeURIComponent), Object.fromEntries(new URLSearchParams(query)));
  return view && { ...view, draw };
}

/** Draw a view into a column. Resolves to whether that is still the one wanted. */
async function drawn(view, column) {
  load((latest = column), view.draw);
  await settled(column);
  return latest === column;
}

async function show(event) {
  if (event) fill(byId("refusal"));
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  await followLink();
  const open = await (admission ??= admit());
  const [view, returning] = [open && route(), arrive()];
  const { scroll } = place;
  const section = view ? browse : byId(open ? "talk" : "sign-in");
  byId("views").hidden = !open;
  document.body.dataset.view = section.id;
  for (const one of document.querySelectorAll("main > section")) one.hidden = one !== section;
  for (const link of document.querySelectorAll("[data-tab]")) {
    link.ariaCurrent = link.dataset.tab === (view?.tab ?? "talk") ? "page" : null;
  }
  document.title = view ? `${view.title} · Annie` : "Annie";
  const column = (latest = h("div.column"));
  fill(browse, view ? column : null);
  if (view && !(await drawn(view, column))) return;
  if (open && !view) talkShown();
  // A keyboard or screen reader continues from the top of the new view, or from the linked line.
  const target = section.querySelector("[data-focus]") ?? (event && section.querySelector("h1"));
  if (!section.contains(document.activeElement)) target?.focus({ preventScroll: true });
  if (view && returning && scroll !== undefined) browse.scrollTop = scroll;
  else if (view) (target?.querySelector("mark") ?? section.querySelector("[data-focus]:not(h2)"))?.scrollIntoView({ block: "center" });
}

/** Draw the view again out of sight, and swap it in with the scroll, the focus and the drafts as they were. */
async function redraw() {
  const [view, column] = [!browse.hidden && route(), h("div.column")];
  if (!view || !(await drawn(view, column))) return;
  const [{ scrollTop }, focused] = [browse, document.activeElement];
  const [inside, key] = [browse.contains(focused), focused.closest("[data-key]")?.dataset.key];
  const named = (one) => one.name || one.ariaLabel || one.textContent;
  restoreDrafts(column);
  const [sought, box] = [browse, column].map((root) => root.querySelector("[type=search]"));
  if (sought && box) box.value = sought.value;
  fill(browse, column);
  browse.scrollTop = scrollTop;
  if (!inside && focused !== document.body) return;
  const group = key && column.querySelector(`[data-key="${CSS.escape(key)}"]`);
  const controls = [...(group?.querySelectorAll("summary, input, textarea, select, button") ?? [])];
  const twin = controls.find((one) => one.tagName === focused.tagName && named(one) === named(focused));
  (twin ?? controls[0] ?? column.querySelector("h1"))?.focus({ preventScroll: true });
  if (typeof twin?.selectionStart === "number") twin.setSelectionRange(focused.selectionStart, focused.selectionEnd);
}

/** Files dropped anywhere are imported. Left to itself, the browser would open them and end a call. */
async function dropped(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  const files = [...event.dataTransfer.files];
  if (event.type !== "drop" || !(await admission)) return;
  location.hash = "#/import";
  importFiles(files);
}

function notePlace() {
  if (!browse.hidden && latest?.isConnected && !latest.ariaBusy) place.scroll = browse.scrollTop;
}

addEventListener("hashchange", (event) => {
  notePlace();
  show(event);
});
addEventListener("changed", redraw);
addEventListener("forgot", () => {
  dropAnswers();
  redraw();
});
addEventListener("pagehide", () => {
  notePlace();
  keepPlaces();
});
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
addEventListener("dragover", dropped);
addEventListener("drop", dropped);
document.addEventListener("visibilitychange", async () => {
  if (document.hidden || !(await admission)) return;
  if ((await check()) && route()?.tab === "today") redraw();
});
show().then(install);
