// Dates and numbers, in the browser's language and the user's time zone.

import { me } from "./api.js";

const DAY_MS = 86_400_000;
const WEEKDAYS = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"];
const UNITS = { HOURLY: "hour", DAILY: "day", WEEKLY: "week", MONTHLY: "month", YEARLY: "year", MINUTELY: "minute" };

/** Where imports come from, and what the assistant is called there. */
const SOURCES = {
  chatgpt: ["ChatGPT", "ChatGPT"],
  claude: ["Claude", "Claude"],
  deepseek: ["DeepSeek", "DeepSeek"],
  openwebui: ["Open WebUI"],
  livekit: ["LiveKit"],
  whatsapp: ["WhatsApp"],
  omi: ["Omi"],
  deepgram: ["a Deepgram transcript"],
  whisper: ["a Whisper transcript"],
  webvtt: ["captions"],
  srt: ["captions"],
};

function dates(options, locale) {
  const formats = {};
  return (at) =>
    (formats[me.timezone] ??= new Intl.DateTimeFormat(locale, { ...options, timeZone: me.timezone })).format(new Date(at));
}

export const time = dates({ timeStyle: "short" });
export const date = dates({ dateStyle: "medium" });
export const moment = dates({ dateStyle: "medium", timeStyle: "short" });
export const fullDate = dates({ dateStyle: "full" });
/** As 2026-03-04. */
export const isoDay = dates({ dateStyle: "short" }, "sv");
export const addDays = (day, days) => new Date(Date.parse(day) + days * DAY_MS).toISOString().slice(0, 10);
export const range = (first, last) =>
  new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeZone: "UTC" }).formatRange(new Date(first), new Date(last));

export function day(at) {
  const ahead = (Date.parse(isoDay(at)) - Date.parse(isoDay(Date.now()))) / DAY_MS;
  return ["Yesterday", "Today", "Tomorrow"][ahead + 1] ?? fullDate(at);
}

export function countdown(until) {
  const left = Math.max(0, Math.ceil((Date.parse(until) - Date.now()) / 1000));
  const [hours, minutes, seconds] = [Math.floor(left / 3600), Math.floor(left / 60) % 60, left % 60];
  const two = (n) => String(n).padStart(2, "0");
  return hours ? `${hours}:${two(minutes)}:${two(seconds)}` : `${minutes}:${two(seconds)}`;
}

/** An RRULE in brief. The item's own date shows the rest. */
export function repeat(rule) {
  const { FREQ, INTERVAL = 1, BYDAY } = Object.fromEntries(rule.split(";").map((part) => part.split("=")));
  const weekday = new Intl.DateTimeFormat(undefined, { weekday: "short", timeZone: "UTC" });
  const days = BYDAY?.split(",").map((code) => WEEKDAYS.indexOf(code)) ?? [-1];
  const on = days.includes(-1) ? "" : ` on ${days.map((n) => weekday.format(Date.UTC(2024, 0, 1 + n))).join(", ")}`;
  return UNITS[FREQ] ? `every ${INTERVAL > 1 ? `${INTERVAL} ${UNITS[FREQ]}s` : UNITS[FREQ]}${on}` : "repeats";
}

export const number = new Intl.NumberFormat().format;
export const short = new Intl.NumberFormat("en", { notation: "compact" }).format;
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
export const dollars = (usd) => `$${usd.toFixed(usd > 0 && usd < 1 ? 4 : 2)}`;
export const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(2)} s`);

export const isImported = (source) => Boolean(source) && source !== "voice";
export const origin = (source) => isImported(source) && `from ${SOURCES[source]?.[0] ?? source}`;

/** Where no `source` is given, an import's id still has it: `SOURCE-HASH`. */
export function speaker({ speaker, role, session, source = /^([a-z]+)-[0-9a-f]{20}$/.exec(session)?.[1] }) {
  const assistant = isImported(source) ? (SOURCES[source]?.[1] ?? "Assistant") : "Annie";
  return speaker ?? { user: "You", assistant }[role] ?? "Someone else";
}
