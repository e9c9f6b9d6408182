// What falls due rings in every open tab, with or without a call.

import { address, me, path, post } from "../api.js";
import { Speaker } from "../call/speaker.js";
import { button, byId, fill, h, words } from "../dom.js";
import * as format from "../format.js";
import { action } from "../forms.js";
import { announce, keep, kept } from "../tab.js";
import { check } from "./account.js";

const CHIME = [880, 1320, 880, 1320];
const [RETRY_MS, AGAIN_MS, CHIMES] = [2000, 5000, 6];
const SNOOZE = "in 10 minutes";

export const speaker = new Speaker();
let rings = [];
let tabs, chiming;

function draw() {
  keep("rings", rings);
  if (!rings.length) clearInterval(chiming);
  fill(byId("rings"), rings.map(banner));
}

function drop(id) {
  const focused = byId("rings").contains(document.activeElement);
  rings = rings.filter((ring) => ring.id !== id);
  draw();
  if (focused) document.querySelector("#rings button, main > section:not([hidden]) h1")?.focus({ preventScroll: true });
}

function banner({ id, kind, text, due_at, late }) {
  function dismiss() {
    tabs.postMessage({ drop: id });
    drop(id);
  }
  async function done() {
    await post(path`agenda/${id}/done`).catch((error) => {
      if (!(error.status < 500)) throw error; // otherwise it is over already
    });
    dismiss();
  }
  async function snooze() {
    const again = await post("agenda", { kind, text, at: SNOOZE });
    await done();
    return { said: `It will ring again at ${format.time(again.due_at)}.` };
  }
  const label = `${kind === "timer" ? "Time’s up" : "Reminder"}${late ? `, due ${format.moment(due_at)}` : ""}`;
  return h(
    "div.notice.ring",
    {},
    h("span", {}, h("span.who", {}, label), h("br"), words("strong", text)),
    h("div.row", {}, action("Done", done, ".primary"), action("Snooze", snooze), button("Dismiss", dismiss)),
  );
}

async function notify({ id, text }) {
  if (window.Notification?.permission !== "granted" || document.hasFocus()) return;
  const options = { body: text, tag: id, icon: "static/icon-192.png", requireInteraction: true };
  const worker = await navigator.serviceWorker?.getRegistration().catch(() => null);
  if (worker?.active) worker.showNotification("Annie", options);
  else new Notification("Annie", options).onclick = () => window.focus();
}

/** Show something that is due. In a spoken call she sounds it herself, so it is `silent`. */
export function ring(due, silent) {
  rings = [...rings.filter(({ id }) => id !== due.id), due];
  draw();
  notify(due);
  if (location.hash.startsWith("#/today")) announce("changed");
  if (silent) return;
  let left = CHIMES;
  const chime = () => (left-- ? speaker.tone(...CHIME) : clearInterval(chiming));
  clearInterval(chiming);
  chiming = setInterval(chime, AGAIN_MS);
  chime();
}

function hear({ due, drop: id, link }) {
  if (due) ring(due);
  if (id) drop(id);
  // The server cuts the stream when its token is revoked, so this is how an idle tab learns of that.
  if (link) check().then((reached) => reached && link === "up" && announce("reachable"));
}

function stream() {
  const source = new EventSource(address("api/events"));
  const pass = (news) => {
    tabs.postMessage(news);
    hear(news);
  };
  source.onopen = () => pass({ link: "up" });
  source.onmessage = ({ data }) => pass({ due: JSON.parse(data) });
  source.onerror = () => {
    source.close(); // left to itself, it gives up at a proxy's first 502
    pass({ link: "down" });
    setTimeout(stream, RETRY_MS);
  };
  return new Promise(() => {});
}

export function listen() {
  const name = `events ${me.as}`;
  tabs = new BroadcastChannel(name);
  tabs.onmessage = ({ data }) => hear(data);
  rings = kept("rings", []);
  draw();
  // A browser has six connections for a site, so one tab holds the stream for all.
  if (navigator.locks) navigator.locks.request(name, stream);
  else stream();
  // It also plays nothing in a page that has not been touched.
  for (const type of ["pointerup", "keydown"]) addEventListener(type, () => speaker.wake(), { once: true });
  addEventListener("forgot", () => rings.forEach(({ id }) => drop(id)));
}
