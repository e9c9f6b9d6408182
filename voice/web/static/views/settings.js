// Settings: the user's own, and what the server runs where.

import { DEVICE_ZONE, get, patch, post, send } from "../api.js";
import { h, section, select, title } from "../dom.js";
import { count } from "../format.js";
import { action, field, form } from "../forms.js";
import { later } from "../lists.js";
import { kept } from "../tab.js";
import { useZone } from "./account.js";
import { speaker } from "./rings.js";

const LANGUAGES = "ar ca cs da de el en es fa fi fr hi hu it ja ko nl no pl pt pt-br ro ru sv tr uk vi zh".split(" ");
const PERMISSIONS = {
  granted: "This browser notifies you while a tab of Annie’s is open.",
  denied: "Notifications are blocked in this site’s settings. An open tab still rings.",
};

function languageName(code) {
  try {
    return new Intl.DisplayNames(undefined, { type: "language" }).of(code);
  } catch {
    return code;
  }
}

const choices = (none, values, name) => ({ "": none, ...Object.fromEntries(values.filter(Boolean).map((one) => [one, name(one)])) });

function personal(own, { sample, voices = [] }) {
  const languages = choices(`The server’s (${languageName(own.server_language)})`, [own.language, ...LANGUAGES], languageName);
  const zones = choices(`This device’s (${DEVICE_ZONE})`, [own.timezone, "UTC", ...Intl.supportedValuesOf("timeZone")], (zone) => zone.replaceAll("_", " "));
  const save = async (values) => useZone(await patch("settings", values));
  const old = { language: own.language ?? "", timezone: own.timezone ?? "", voice: own.voice ?? "" };
  const suggestion = voices.length ? `Choose one such as ${voices[0]}.` : "Use a name that the speech service knows.";
  const unsaved = Object.entries(kept("draft settings", {})).some(([name, value]) => value !== old[name]);
  const fields = h(
    "div.fields",
    {},
    field("Language", select({ name: "language" }, languages, old.language)),
    field("Time zone", select({ name: "timezone" }, zones, old.timezone), own.server_timezone && `The server is fixed to ${own.server_timezone}, which comes first.`),
    field("Voice", h("input", { name: "voice", value: own.voice, maxlength: 200, placeholder: "The usual one", autocapitalize: "off", list: "voices" }), suggestion),
    h("datalist", { id: "voices" }, voices.map((value) => h("option", { value }))),
    unsaved && h("p.wide.late", {}, "These changes are not saved yet."),
  );
  /** Only what was changed here is sent, so that what was set elsewhere meanwhile stays. */
  async function change(values) {
    const names = Object.keys(old).filter((name) => values[name] !== old[name]);
    const only = (from) => Object.fromEntries(names.map((name) => [name, from[name]]));
    await save(only(values));
    return names.length ? { said: "Saved. It holds from your next call.", undo: () => save(only(old)) } : {};
  }
  /** A new voice is kept only if it can speak. */
  async function tryOut(values, aloud) {
    if (aloud) speaker.wake();
    const outcome = await change(values);
    if (!aloud && !(sample && values.voice && values.voice !== old.voice)) return outcome;
    try {
      // The route speaks in the user's saved voice, whichever is named.
      const json = { model: "annie", input: (await get("system")).sample, voice: "alloy", response_format: "pcm" };
      const audio = await (await send("POST", "v1/audio/speech", { json })).arrayBuffer();
      if (aloud) speaker.play({ samples: new Int16Array(audio), rate: 24_000 });
    } catch ({ message }) {
      await outcome.undo?.(); // a voice that can't speak would leave calls silent
      throw new Error(`That voice could not be played, so nothing was changed. ${message.includes("ANNIE_VOICE") ? suggestion : message}`);
    }
    return outcome;
  }
  return [
    form("settings", fields, {
      Save: (values) => tryOut(values, false),
      ...(sample && { "Save and hear a sample": (values) => tryOut(values, true) }),
      ...(unsaved && { Discard: () => ({}) }),
    }),
    h("p.reads", {}, [languages[old.language], zones[old.timezone], own.voice].filter(Boolean).join(" · ")),
  ];
}

function reminders({ notify, server_notify }) {
  async function store(addresses) {
    const odd = addresses.findIndex((line) => !line.includes("://"));
    if (odd >= 0) throw new Error(`Line ${odd + 1} is no Apprise address. One looks like ntfys://my-topic or, for email, mailtos://name:password@example.org.`);
    const question = `${addresses.length ? "Replace" : "Remove"} your ${count(notify, "address", "addresses")}? That can’t be undone.`;
    if (notify && !confirm(question)) throw new Error("Nothing was changed, since you did not confirm it.");
    const now = await patch("settings", { notify: addresses });
    return { said: now.notify ? `Saved ${count(now.notify, "address", "addresses")}.` : "Removed." };
  }
  async function test() {
    const { tried, took, reasons } = await post("settings/test");
    if (took < tried) throw new Error(`The test ${took ? `reached only ${took} of ${tried}` : "did not arrive"}. ${reasons.join(" ")}`);
    return { said: "The test was sent." };
  }
  const total = notify + server_notify;
  const box = h("textarea", { name: "secret", rows: 1, required: true, placeholder: "ntfys://my-topic", autocapitalize: "off", spellcheck: "false" });
  const hint = "Apprise addresses, one a line: ntfy, Telegram, email and many more. They hold secrets, so they are not shown again.";
  const permission = window.Notification?.permission;
  const allow = async () => ({ said: PERMISSIONS[await Notification.requestPermission()] });
  return [
    h(
      "p",
      {},
      "A reminder rings in your call, or else in an open tab. ",
      total ? `With no call, it also goes to ${count(total, "address", "addresses")}${server_notify ? ", counting the server’s own" : ""}.` : "It goes nowhere else.",
    ),
    permission === "default" ? h("div", {}, action("Allow notifications here", allow)) : h("p.who", {}, PERMISSIONS[permission]),
    form("addresses", h("div.fields", {}, field("Send reminders to", box, hint)), {
      "Save addresses": ({ secret }) => store(secret.split("\n").filter((line) => line.trim())),
      ...(notify && { Remove: () => store([]) }),
    }),
    total > 0 && form("test", null, { "Send a test": test }),
  ];
}

const services = ({ lines, local }) => [
  h("p", {}, local ? "Hearing, voice and model all run on the server, so none of them sends your words elsewhere." : "Some of your words leave the server, as these lines say."),
  h("ul.facts", {}, lines.map((line) => h("li", {}, line))),
  h("p.who", {}, "Whoever runs the server sets these."),
];

export function render() {
  async function own() {
    const [settings, system] = await Promise.all([get("settings"), get("system").catch(() => ({}))]);
    return [
      section("You", h("div.card.roomy", {}, personal(settings, system))),
      section("Where reminders go", h("div.card.roomy", {}, reminders(settings))),
    ];
  }
  return [
    title("Settings", h("a", { href: "#/import" }, "Import and export")),
    later("div.stack", own),
    section("What runs where", later("div.card.roomy", async () => services(await get("system")))),
  ];
}
