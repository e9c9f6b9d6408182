// One user for each tab. Any change of user empties the page and reloads it, so that nobody's words stay.

import { DEVICE_ZONE, get, me, post } from "../api.js";
import { byId, failure, fill } from "../dom.js";
import { announce, keep, kept, wipe } from "../tab.js";

const [SETTINGS_MS, RELOAD_MS] = [1500, 3000];

const tabs = new BroadcastChannel("account");
let identity; // as /api/me gave it
let reloading;

function startOver() {
  if (reloading) return;
  wipe(true);
  document.body.hidden = true;
  reload(RELOAD_MS);
}

/** Any other navigation calls a reload off, which would leave the page blank for good. */
function reload(patience) {
  reloading = setTimeout(reload, patience, patience * 2);
  location.reload();
}

async function signIn(token) {
  const { user } = await post("sign-in", { token });
  tabs.postMessage("changed");
  if (user === me.as) location.reload();
  else startOver();
  await new Promise(() => {}); // a view drawn now would vanish under the user's hands
}

async function signOut() {
  await post("sign-out");
  tabs.postMessage("changed");
  startOver();
}

const report = (wrong) => (error) =>
  fill(byId("refusal"), failure(error.status === 401 ? new Error(wrong) : error));

/** Use the one-time code in the address, if there is one. It never stays in the browser's history. */
export async function followLink() {
  const code = new URLSearchParams(location.hash.slice(1)).get("sign-in");
  if (code === null) return;
  history.replaceState(null, "", "#/");
  await signIn(code).catch(report("That link has expired or was already used."));
}

/** Show dates, and read "tomorrow", in the zone of these settings. */
export function useZone({ server_timezone, timezone }) {
  try {
    me.timezone = new Intl.DateTimeFormat("en", { timeZone: server_timezone ?? timezone ?? DEVICE_ZONE }).resolvedOptions().timeZone;
  } catch {
    me.timezone = DEVICE_ZONE; // this browser does not know that one
  }
}

const isRefusal = (status) => status === 401 || status === 429;

/** Resolves to whether the views may be shown. If not, the user has to sign in. */
export async function admitted() {
  let changed = false;
  tabs.onmessage = () => (changed = true);
  try {
    identity = await get("me");
  } catch ({ status }) {
    if (isRefusal(status)) {
      if (changed) return admitted(); // another tab signed in while the refusal was on its way
      wipe(false);
      tabs.onmessage = () => location.reload();
      return false;
    }
  }
  if (identity && me.as && identity.user !== me.as) wipe(false);
  addEventListener("unauthorised", startOver);
  tabs.onmessage = check;
  if (!identity) return true; // each view reports an outage itself
  const { user, read_only, signed_in } = identity;
  keep("user", (me.as = user));
  document.body.classList.toggle("read-only", read_only);
  byId("account").hidden = !signed_in;
  byId("account").textContent = user[0].toUpperCase();
  byId("account").ariaLabel = `Account: ${user}`;
  byId("whoami").textContent = `Signed in as ${user}${read_only ? ", read-only" : ""}`;
  const learnt = Promise.all([get("settings").then(useZone), checkErasures()]).catch(() => {});
  await Promise.race([learnt, new Promise((resolve) => setTimeout(resolve, SETTINGS_MS))]);
  return true;
}

let erasures;

/** Announce it if anything has been forgotten since the last look, here or elsewhere. */
export async function checkErasures() {
  const [before, now] = [erasures ?? kept("erasures"), await get("erasures").catch(() => null)];
  if (now === null) return;
  keep("erasures", (erasures = now));
  // At the start, the views that have to hear it are not yet there.
  if (before !== undefined && before !== now) setTimeout(announce, 0, "forgot");
}

/** Start over unless this tab's user is still signed in. Resolves to whether the server answered. */
export async function check() {
  try {
    const now = await get("me");
    if (me.as && now.user !== me.as) startOver();
    else if (now.read_only !== identity?.read_only) location.reload();
    else await checkErasures();
    return true;
  } catch ({ status }) {
    if (isRefusal(status)) startOver();
    return false;
  }
}

/** Have the other tabs check too. */
export function checkEverywhere() {
  tabs.postMessage("forgot");
  return checkErasures();
}

byId("credentials").onsubmit = (event) => {
  event.preventDefault();
  fill(byId("refusal"));
  signIn(byId("token").value.trim()).catch(report("That token is wrong, or was revoked."));
};
byId("sign-out").onclick = () => signOut().catch(({ message }) => fill(byId("whoami"), message));
