// Dates and numbers, in the browser's language and time zone.

const dates = (options) => {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (at) => format.format(new Date(at));
};

export const time = dates({ timeStyle: "short" });
export const date = dates({ dateStyle: "medium" });
export const moment = dates({ dateStyle: "medium", timeStyle: "short" });
export const range = (first, last) =>
  new Intl.DateTimeFormat(undefined, { dateStyle: "medium" }).formatRange(new Date(first), new Date(last));
const fullDate = dates({ dateStyle: "full" });

export function day(at) {
  const yesterday = new Date();
  yesterday.setDate(yesterday.getDate() - 1);
  const names = { [fullDate(Date.now())]: "Today", [fullDate(yesterday)]: "Yesterday" };
  return names[fullDate(at)] ?? fullDate(at);
}

export const number = new Intl.NumberFormat().format;
export const short = new Intl.NumberFormat("en", { notation: "compact" }).format;
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
export const dollars = (usd) => `$${usd.toFixed(usd > 0 && usd < 1 ? 4 : 2)}`;
export const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(2)} s`);

export const speaker = (message) =>
  message.speaker ?? { user: "You", assistant: "Annie" }[message.role] ?? "Someone else";
