// The REST API. Addresses are relative, so the page works under any host name and path prefix.

export const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** A path with its values escaped: path`sessions/${id}`. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export function address(relative, query = {}) {
  const url = new URL(relative, document.baseURI);
  for (const [name, value] of Object.entries(query)) {
    if (value !== "" && value !== null && value !== undefined) url.searchParams.set(name, value);
  }
  return url;
}

/** Resolves to the JSON answer. A failure is an Error whose message is fit to show. */
export async function request(method, route, { query, json, body } = {}) {
  const content = json
    ? { body: JSON.stringify(json), headers: { "Content-Type": "application/json" } }
    : { body };
  const response = await fetch(address(`api/${route}`, query), { method, ...content }).catch(() => {
    throw new Error("Annie can’t be reached. Check that the server is running.");
  });
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  if (response.status === 401 && route !== "sign-in") dispatchEvent(new Event("unauthorised"));
  const detail = answer?.detail ?? `The server answered ${response.status} ${response.statusText}.`;
  const problems = Array.isArray(detail) && detail.map(({ loc, msg }) => `${loc.at(-1)}: ${msg}`);
  throw Object.assign(new Error(problems ? problems.join(" ") : detail), { status: response.status });
}

export const get = (route, query) => request("GET", route, { query });
export const post = (route, json) => request("POST", route, { json });
