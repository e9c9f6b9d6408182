// Shows the view that the address names: #/, #/history, #/memory or #/session/ID/MESSAGE.

import { byId, fill, h, load } from "./dom.js";
import { admitted, followLink } from "./views/account.js";
import "./views/talk.js";

const VIEWS = {
  history: { tab: "history", title: "History", module: "./views/history.js" },
  session: { tab: "history", title: "Session", module: "./views/session.js" },
  memory: { tab: "memory", title: "Memory", module: "./views/memory.js" },
};

let admission;

async function show(event) {
  if (event) fill(byId("refusal"));
  await followLink();
  const open = await (admission ??= admitted());
  const [route, query] = location.hash.slice(2).split("?");
  const [name, ...parts] = route.split("/");
  const view = open && Object.hasOwn(VIEWS, name) && VIEWS[name];
  const section = byId(view ? "browse" : open ? "talk" : "sign-in");
  document.querySelector("header nav").hidden = !open;
  for (const one of document.querySelectorAll("main > section")) one.hidden = one !== section;
  for (const link of document.querySelectorAll("[data-tab]")) {
    link.ariaCurrent = link.dataset.tab === (view.tab ?? "talk") ? "page" : null;
  }
  document.title = view ? `${view.title} · Annie` : "Annie";
  if (view) {
    const column = h("div.column");
    section.replaceChildren(column);
    await load(column, async () => {
      const { render } = await import(view.module);
      return render(parts.map(decodeURIComponent), Object.fromEntries(new URLSearchParams(query)));
    });
  }
  // A keyboard or screen reader continues from the top of the new view, or from the linked line.
  const target = section.querySelector("[data-focus]") ?? (event && section.querySelector("h1"));
  target?.focus({ preventScroll: true });
  target?.scrollIntoView({ block: "center" });
}

/** Files dropped anywhere are imported. Left to itself, the browser would open them and end a call. */
async function dropped(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  const files = [...event.dataTransfer.files];
  if (event.type !== "drop" || !(await admission)) return;
  if (location.hash !== "#/history") {
    history.pushState(null, "", "#/history");
    await show();
  }
  (await import("./views/import.js")).importFiles(files);
}

addEventListener("hashchange", show);
addEventListener("dragover", dropped);
addEventListener("drop", dropped);
show();
