// The Talk view's controls. It stays in the page, so a call goes on while other views are open.

import { get } from "../api.js";
import { Call } from "../call/call.js";
import { microphones, NEEDS_HTTPS } from "../call/microphone.js";
import { button, byId, fill, h, words } from "../dom.js";
import { Captions } from "./captions.js";
import { gauge } from "./gauge.js";

const RELEASE_MS = 250; // people let go of the key before their last syllable
const LABELS = {
  idle: "Press to talk",
  connecting: "Connecting…",
  listening: "Listening",
  thinking: "Thinking…",
  speaking: "Speaking",
  reconnecting: "Reconnecting…",
};
const ENDINGS = {
  idle: "The call ended after a long silence.",
  sleep: "The call ended because the server’s computer slept.",
  budget: "The call ended because today’s budget is spent.",
  replaced: "The call moved to another tab or device.",
  shutdown: "The call ended because the server stopped.",
};

const [text, device, push, incognito] = ["text", "device", "push", "incognito"].map(byId);
const captions = new Captions();
const call = new Call(receive);
let [muted, held, tokens, release] = [false, false, 0];

function receive(type, data) {
  if (type === "level") return showLevel(data);
  captions.receive(type, data, call.voiced && call.session?.speaking);
  if (type === "state") render();
  if (type === "error") alert(data.error);
  if (type === "dropped") alert("The link dropped. Reconnecting…");
  if (type === "closed") closed(data);
  // A socket can't say that its token was revoked, but a request can.
  if (type === "dropped" || (type === "closed" && data.error)) get("me").catch(() => {});
  if (type === "session") {
    byId("name").textContent = data.name;
    incognito.checked = data.incognito;
    alert(data.memory === "unavailable" && "Memory can’t be reached just now.");
  }
  if (type === "trace") tokens = data.context_tokens || tokens;
  if (type === "session" || type === "trace") fill(byId("gauge"), gauge(tokens, call.session.context));
}

function alert(message, ...actions) {
  fill(byId("alerts"), message ? h("div.notice", {}, words("span", message), actions) : null);
}

function closed({ reason, error, unsent }) {
  const { session } = call;
  const resumable = session && reason !== "budget" && (reason === "replaced" || !session.incognito);
  const label = reason === "replaced" ? "Take it back" : "Continue";
  alert(error ?? ENDINGS[reason], reason && resumable && button(label, () => talk(session.id)));
  text.value = [...unsent, text.value].filter(Boolean).join("\n");
  muted = false;
}

function render() {
  const { state, voiced } = call;
  const open = push.checked ? held : !muted;
  const quiet = !voiced ? "Ready" : !open && (push.checked ? "Hold the button or Space" : "Muted");
  const label = (state === "listening" && quiet) || LABELS[state];
  call.microphone.enabled = open;
  document.body.dataset.call = voiced ? "on" : "off";
  byId("talk").dataset.state = state;
  byId("state").textContent = incognito.checked ? `${label} · incognito` : label;
  byId("call").setAttribute("aria-label", voiced ? "Hang up" : "Start talking");
  byId("level").hidden = !voiced;
  byId("mute").hidden = !voiced || push.checked;
  byId("mute").setAttribute("aria-pressed", muted);
  byId("hold").hidden = !voiced || !push.checked;
  byId("hold").setAttribute("aria-pressed", held);
  byId("end").hidden = voiced || state === "idle";
  incognito.disabled = state !== "idle";
}

function showLevel(samples) {
  const power = samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length;
  const decibels = 10 * Math.log10(power / 32768 ** 2);
  const meter = byId("level");
  meter.value = Math.max(1 + decibels / 60, meter.value * 0.9);
}

/** What a new call is asked for. It starts on a clean screen, unless it resumes a session. */
function options(resume) {
  if (call.state === "idle" && !resume) {
    captions.clear();
    tokens = 0;
  }
  return { resume, incognito: incognito.checked };
}

async function talk(resume) {
  call.speaker.wake();
  alert();
  if (resume && resume !== call.session?.id) await captions.catchUp(resume);
  try {
    await call.talk(device.value, options(resume));
    await listMicrophones();
  } catch (error) {
    alert(error.message);
    if (resume) call.connect(options(resume));
    text.focus();
  }
}

/** Offer to take over a call that is open elsewhere. Resolves to whether there is one. */
async function offerTakeover() {
  const calls = call.state === "idle" ? await get("calls").catch(() => []) : [];
  const elsewhere = calls.findLast((id) => id !== call.session?.id);
  if (!elsewhere || call.state !== "idle") return false;
  alert(
    "A call is open in another tab or on another device.",
    button("Take over", () => talk(elsewhere)),
    button("Start another", () => talk()),
  );
  return true;
}

async function listMicrophones() {
  const chosen = device.value;
  const found = (await microphones()).filter(({ deviceId }) => deviceId !== "default");
  const option = ({ deviceId, label }) =>
    h("option", { value: deviceId, selected: deviceId === chosen }, label);
  fill(device, [{ deviceId: "", label: "Default" }, ...found].map(option));
}

function hold(down) {
  const set = () => {
    held = down;
    render();
  };
  clearTimeout(release);
  if (down) set();
  else release = setTimeout(set, RELEASE_MS);
}

function spaceHolds(event) {
  const free = !event.target.closest("input, textarea, select, summary, button:not(#hold)");
  if (event.code !== "Space" || !push.checked || !call.voiced) return;
  if (event.type === "keyup") hold(false);
  else if (free) {
    event.preventDefault();
    hold(true);
  }
}

byId("call").onclick = async () => {
  if (call.voiced) return call.hangUp();
  call.speaker.wake();
  if (await offerTakeover()) return;
  await talk();
  if (push.checked) byId("hold").focus(); // else Space would press this button, and hang up
};
byId("end").onclick = () => call.hangUp();
byId("mute").onclick = () => {
  muted = !muted;
  render();
};
byId("more").onclick = ({ currentTarget }) => {
  byId("options").hidden = !byId("options").hidden;
  currentTarget.setAttribute("aria-expanded", !byId("options").hidden);
};
byId("hold").onpointerdown = ({ currentTarget, pointerId }) => {
  currentTarget.setPointerCapture(pointerId);
  hold(true);
};
byId("hold").onlostpointercapture = window.onblur = () => hold(false);
byId("hold").oncontextmenu = (event) => event.preventDefault();
document.onkeydown = document.onkeyup = spaceHolds;
push.onchange = incognito.onchange = render;
device.onchange = () => call.changeMicrophone(device.value);
navigator.mediaDevices?.addEventListener("devicechange", listMicrophones);

byId("compose").onsubmit = (event) => {
  event.preventDefault();
  const typed = text.value.trim().toWellFormed();
  text.value = "";
  if (typed) call.type(typed, options());
};
text.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("compose").requestSubmit();
};

if (!isSecureContext) alert(NEEDS_HTTPS);
render();
listMicrophones();
offerTakeover();
