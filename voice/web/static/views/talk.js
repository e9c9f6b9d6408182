// The Talk view's controls. It stays in the page, so a call goes on while other views are open.

import { get, worded } from "../api.js";
import { Call } from "../call/call.js";
import { microphones, NEEDS_HTTPS } from "../call/microphone.js";
import { button, byId, fill, h, words } from "../dom.js";
import { announce, keep, kept } from "../tab.js";
import { check, checkErasures } from "./account.js";
import { Captions } from "./captions.js";
import { gauge } from "./gauge.js";
import { ring, speaker } from "./rings.js";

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
const call = new Call(speaker, receive);
const { mode } = call;
let [tokens, moved, release] = [0, false];

function receive(type, data) {
  if (type === "level") return showLevel(data);
  if (type === "state") return render();
  captions.receive(type, data, call.voiced && call.session?.speaking);
  if (type === "error") alert(worded(data.error));
  if (type === "trouble") alert(data.message);
  if (type === "due") ring(data, call.voiced);
  if (type === "dropped") alert("Annie can’t be reached. Trying again…");
  if (type === "closed") closed(data);
  // A socket can't say that its token was revoked, but a request can.
  if (type === "dropped" || (type === "closed" && data.error)) check();
  if (type === "session") {
    moved = false;
    byId("name").textContent = data.name;
    byId("suggestions").hidden = true;
    if (data.memory === "unavailable") alert("Memory can’t be reached just now.");
    else if (mode.aloud && !call.voiced) offerMicrophone();
    else alert();
  }
  if (type === "trace") {
    tokens = data.context_tokens || tokens;
    checkErasures();
    if (location.hash.startsWith("#/today")) announce("changed");
  }
  if (call.session && (type === "session" || type === "trace")) fill(byId("gauge"), gauge(tokens, call.session.context));
}

/** Run a change that may take away the control in focus, which then goes to where the user goes on. */
function keepingFocus(change) {
  const focused = document.activeElement;
  change();
  if (!focused.checkVisibility() && !byId("talk").hidden) (call.voiced || mode.aloud ? byId("call") : text).focus();
}

function alert(message, ...actions) {
  keepingFocus(() => fill(byId("alerts"), message ? h("div.notice", {}, words("span", message), actions) : null));
}

const offerMicrophone = () => alert("The microphone is off since the page was reloaded.", button("Continue", goOn));

function closed({ reason, error }) {
  moved = reason === "replaced";
  const label = moved ? "Take it back" : error ? "Try again" : "Continue";
  alert(error ?? ENDINGS[reason], (error || reason) && reason !== "budget" && button(label, goOn));
}

function render() {
  const { state, voiced, hearing, held } = call;
  const quiet = !voiced ? "Ready" : !hearing && (mode.push ? "Hold Space or the button" : "Muted");
  const label = (state === "listening" && quiet) || LABELS[state];
  const down = state === "reconnecting";
  document.body.dataset.call = down ? "down" : voiced ? "on" : "off";
  document.body.classList.toggle("voiced", voiced);
  document.body.classList.toggle("incognito", mode.incognito);
  byId("talk").dataset.state = state;
  byId("state").textContent = mode.incognito ? `${label} · incognito` : label;
  byId("call").ariaLabel = voiced ? "Hang up" : "Start talking";
  byId("afar").textContent = [
    voiced && (hearing ? "Microphone on" : "Microphone muted"),
    down && "Link lost, reconnecting…",
    mode.incognito && "incognito",
  ].filter(Boolean).join(" · ");
  keepingFocus(() => {
    byId("level").hidden = byId("afar-end").hidden = !voiced;
    byId("mute").hidden = byId("afar-mute").hidden = !voiced || mode.push;
    byId("hold").hidden = !voiced || !mode.push;
    byId("end").hidden = voiced || (state === "idle" && !mode.thread && !mode.outbox.length);
    byId("on-call").hidden = !voiced && !down;
  });
  byId("mute").ariaPressed = byId("afar-mute").ariaPressed = mode.muted;
  byId("hold").ariaPressed = held;
  [push.checked, incognito.checked, incognito.disabled] = [mode.push, mode.incognito, state !== "idle"];
  captions.unsent(call.unsent, down || state === "idle" ? "Not sent yet" : "Sending…");
}

function showLevel(samples) {
  const power = samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length;
  const decibels = 10 * Math.log10(power / 32768 ** 2);
  const meter = byId("level");
  meter.value = Math.max(1 + decibels / 60, meter.value * 0.9);
}

function write(value) {
  keep("text", (text.value = value));
}

/** A new chat starts on a clean screen. */
function begin(session) {
  if (!session && (call.state !== "idle" || mode.thread)) return;
  tokens = 0;
  fill(byId("gauge"));
  captions.open(session);
}

function end() {
  write([...call.end(), text.value].filter(Boolean).join("\n"));
  keep("captions");
  alert();
}

async function talk() {
  speaker.wake();
  alert();
  begin();
  try {
    await call.talk();
    if (mode.push) byId("hold").focus();
    await listMicrophones();
  } catch ({ message }) {
    alert(message, mode.thread && mode.aloud && button("Continue", goOn));
    text.focus();
  }
}

async function talkUnlessElsewhere() {
  speaker.wake();
  if (!(await offerTakeover())) await talk();
}

/** Go on as it was: typed, spoken or muted. */
function goOn() {
  if (mode.aloud) return talkUnlessElsewhere();
  alert();
  call.connect();
}

/** Go on with a past session, in writing until the user opens the microphone. */
export function continueSession(id) {
  if (mode.thread !== id) {
    end();
    call.set({ thread: id });
    begin(id);
  }
  location.hash = "#/";
}

/** End this tab's chat if it is that session, which could not go while it is being recorded. */
export function leaveSession(id) {
  if (mode.thread !== id) return false;
  end();
  return true;
}

const isFresh = () => call.state === "idle" && !mode.thread;

/**
 * Offer to take over a call that is open elsewhere. Resolves to whether there is one.
 * A tab with a chat of its own minds only a call that listens.
 */
async function offerTakeover() {
  const fresh = isFresh();
  const calls = await get("calls", { listening: !fresh }).catch(() => []);
  const elsewhere = calls.findLast((id) => id !== call.session?.id && id !== mode.thread);
  if (!elsewhere || call.voiced || (fresh && !isFresh())) return false;
  function takeOver() {
    speaker.wake();
    end();
    begin(elsewhere);
    call.takeOver(elsewhere);
  }
  alert("A call is open in another tab or on another device.", button("Take over", takeOver), button("Start another", talk));
  return true;
}

async function listMicrophones() {
  const found = (await microphones()).filter(({ deviceId }) => deviceId !== "default");
  const option = ({ deviceId, label }) => h("option", { value: deviceId, selected: deviceId === mode.device }, label);
  fill(device, [{ deviceId: "", label: "Default" }, ...found].map(option));
}

function hold(down) {
  clearTimeout(release);
  if (down) call.hold(true);
  else if (call.held) release = setTimeout(() => call.hold(false), RELEASE_MS);
}

/** While it is the talk key, Space presses nothing else. Enter still does, even a checkbox. */
function keys(event) {
  const { code, type, target } = event;
  if (!mode.push || !call.voiced) return;
  if (code === "Enter" && type === "keydown" && target.type === "checkbox") target.click();
  if (code !== "Space") return;
  if (type === "keyup") hold(false);
  if (target.matches("textarea, input:not([type=checkbox])")) return;
  event.preventDefault();
  if (type === "keydown") hold(true);
}

byId("call").onclick = () => (call.voiced ? end() : talkUnlessElsewhere());
byId("end").onclick = end;
byId("afar-end").onclick = () => {
  end();
  document.querySelector("#browse h1")?.focus({ preventScroll: true });
};
byId("mute").onclick = byId("afar-mute").onclick = () => call.set({ muted: !mode.muted });
byId("more").onclick = ({ currentTarget }) => {
  byId("options").hidden = !byId("options").hidden;
  currentTarget.ariaExpanded = !byId("options").hidden;
};
byId("hold").onpointerdown = ({ currentTarget, pointerId }) => {
  currentTarget.setPointerCapture(pointerId);
  hold(true);
};
byId("hold").onlostpointercapture = window.onblur = () => hold(false);
byId("hold").oncontextmenu = (event) => event.preventDefault();
document.onkeydown = document.onkeyup = keys;
push.onchange = () => call.set({ push: push.checked });
incognito.onchange = () => {
  const { checked } = incognito;
  if (!checked) end(); // what was meant to be off the record must not go on into a journal
  call.set({ incognito: checked });
};
device.onchange = () => call.set({ device: device.value });
navigator.mediaDevices?.addEventListener("devicechange", listMicrophones);

byId("suggestions").onclick = ({ target }) => {
  if (!target.matches("button")) return;
  write(target.textContent);
  text.focus();
};
byId("compose").onsubmit = (event) => {
  event.preventDefault();
  const typed = text.value.trim().toWellFormed();
  if (!typed) return;
  begin();
  if (call.state === "idle") alert();
  call.type(typed);
  write("");
};
text.oninput = () => keep("text", text.value);
text.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("compose").requestSubmit();
};
addEventListener("forgot", () => {
  call.settle();
  captions.forgot();
});
addEventListener("reachable", () => call.unsent.length && !moved && call.connect());

export function shown() {
  captions.follow();
  checkErasures();
}

/** Take up where this tab left off, once its user is known. */
export function start() {
  text.value = kept("text", "");
  if (kept("call")?.thread) captions.restore();
  call.restore();
  if (!isSecureContext) alert(NEEDS_HTTPS);
  else if (mode.thread && mode.aloud) offerMicrophone();
  listMicrophones();
  if (isFresh()) offerTakeover();
  get("sessions", { limit: 1 }).then((found) => (byId("suggestions").hidden = found.length > 0), () => {});
}
