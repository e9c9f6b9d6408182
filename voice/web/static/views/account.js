// Signing in and out. Each change of user reloads the page, so that nobody's words stay on it.

import { get, post } from "../api.js";
import { byId, failure, fill } from "../dom.js";

async function signIn(token) {
  await post("sign-in", { token });
  location.reload();
  await new Promise(() => {}); // a view drawn now would vanish under the user's hands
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

/** Resolves to whether the views may be shown. If not, the user has to sign in. */
export async function admitted() {
  let me;
  try {
    me = await get("me");
  } catch ({ status }) {
    return status !== 401 && status !== 429; // each view reports an outage itself
  }
  addEventListener("unauthorised", () => location.reload());
  document.body.classList.toggle("read-only", me.read_only);
  byId("account").hidden = !me.signed_in;
  byId("account").textContent = me.user[0].toUpperCase();
  byId("account").ariaLabel = `Account: ${me.user}`;
  byId("whoami").textContent = `Signed in as ${me.user}${me.read_only ? ", read-only" : ""}`;
  return true;
}

byId("credentials").onsubmit = (event) => {
  event.preventDefault();
  fill(byId("refusal"));
  signIn(byId("token").value.trim()).catch(report("That token is wrong, or was revoked."));
};
byId("sign-out").onclick = () =>
  post("sign-out").then(() => location.reload(), ({ message }) => fill(byId("whoami"), message));
