// The REST API. Addresses are relative, so the page works under any host name and path prefix.

import { announce, kept } from "./tab.js";

export const UNREACHABLE = "Annie can’t be reached. Check that the server is running.";
export const DEVICE_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** Who this tab takes itself for. Every request says so, and is refused if the cookie is another's. */
export const me = { as: kept("user"), timezone: DEVICE_ZONE };

/** A path with its values escaped: path`sessions/${id}`. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** A query string, without the values that are empty. */
export const query = (values) =>
  new URLSearchParams(Object.entries(values).filter(([, value]) => (value ?? "") !== ""));

export const address = (relative, values) =>
  new URL(`${relative}?${query({ ...me, ...values })}`, document.baseURI);

/** The server's sentence without what only a terminal needs: ids, commands and flags. */
export const worded = (text) =>
  text
    .replace(/^(\S+ has|There is) no (\w+) ['"].*/s, "That $2 isn’t here. It may have been forgotten.")
    .replace(/^(\w+ is (not current|over already)|Nothing called .* waits).*/s, "That has changed elsewhere in the meantime.")
    .replace(/^since is later than until/, "“From” is later than “To”")
    .replace(/(?<=\.) [^.`]*`annie [^`]*`[^.]*\.?/g, "")
    .replace(/, or name its encoding with --encoding/, "");

/** Resolves to the response. A failure is an Error whose message is fit to show. */
export async function send(method, relative, { query, json, body } = {}) {
  const content = json
    ? { body: JSON.stringify(json), headers: { "Content-Type": "application/json" } }
    : { body };
  const response = await fetch(address(relative, query), { method, cache: "no-store", ...content }).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.ok) return response;
  const { status } = response;
  if (status === 401 && relative !== "api/sign-in") announce("unauthorised");
  const answer = await response.json().catch(() => null);
  const detail =
    answer?.detail ?? answer?.error?.message ?? (status > 501 ? UNREACHABLE : `The server answered ${status}.`);
  const problems = Array.isArray(detail) && detail.map(({ loc, msg }) => `${loc.at(-1)}: ${msg}.`);
  throw Object.assign(new Error(problems ? problems.join(" ") : worded(detail)), { status });
}

export async function request(method, route, options) {
  const response = await send(method, `api/${route}`, options);
  if (response.status === 204) return null;
  return response.json().catch(() => {
    throw new Error(UNREACHABLE);
  });
}

export const get = (route, query) => request("GET", route, { query });
export const post = (route, json, query) => request("POST", route, { json, query });
export const patch = (route, json, query) => request("PATCH", route, { json, query });
