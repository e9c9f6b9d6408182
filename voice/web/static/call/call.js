// The one state of a call: its link, its microphone, its mode, and the typed words on their way.
// Only `talk` opens the microphone, and only a press of the user's leads there.

import { get } from "../api.js";
import { keep, kept, newId } from "../tab.js";
import { Link } from "./link.js";
import { Microphone } from "./microphone.js";

const [CUT_OFF, BACK] = [[520, 390, 290], [390, 520]];
const STATE_AFTER = {
  session: "listening",
  "user-started-speaking": "listening",
  "user-stopped-speaking": "thinking",
  "bot-started-speaking": "speaking",
  "bot-stopped-speaking": "listening",
  dropped: "reconnecting",
  closed: "idle",
};

export class Call {
  /** idle, connecting, listening, thinking, speaking or reconnecting. */
  state = "idle";
  /** Whether the microphone is open. Without it, replies come as text alone. */
  voiced = false;
  /** Whether push to talk is pressed. */
  held = false;
  session;
  /**
   * What survives a reload. `thread` is the session that the next words go on with, and `aloud`
   * whether it was a spoken one. A typed message stays in the `outbox` until it is answered.
   */
  mode = { thread: undefined, aloud: false, muted: false, push: false, incognito: false, device: "", outbox: [] };
  #microphone = new Microphone(
    (samples, rate) => {
      this.#link?.audio(samples, rate);
      this.emit("level", samples);
    },
    () => this.#reopen(),
  );
  #link;
  #wakeLock;
  #answering = false;
  #adopting = false;
  #ends = 0;
  #asked; // the thread and the privacy that the last session was asked for with

  /** `emit(type, data)` gets the link's events, "level", "trouble", and "state" on any change. */
  constructor(speaker, emit) {
    Object.assign(this, { speaker, emit });
    document.addEventListener("visibilitychange", () => document.hidden || this.#wake());
    navigator.mediaDevices?.addEventListener("devicechange", () => this.#reopen());
    // An incognito session is nowhere but on the server, which has to keep it over a reload.
    addEventListener("pagehide", () => this.#link?.close({ forNow: this.mode.incognito || this.mode.outbox.length > 0 }));
  }

  /** Whether the microphone's sound reaches Annie. */
  get hearing() {
    return this.voiced && (this.mode.push ? this.held : !this.mode.muted);
  }

  get unsent() {
    return this.mode.outbox.filter(({ recorded }) => !recorded);
  }

  restore() {
    this.set(kept("call", {}));
    if (this.mode.outbox.length || (this.mode.thread && this.mode.incognito)) this.connect();
  }

  set(changes = {}) {
    const moved = "device" in changes && changes.device !== this.mode.device;
    Object.assign(this.mode, changes);
    keep("call", this.mode);
    this.#microphone.enabled = this.hearing;
    const { aloud: voiced, muted, push } = this.mode;
    if (!this.#adopting) this.#link?.ask("mode", { voiced, muted, push });
    if (moved) this.#reopen();
    this.emit("state");
  }

  hold(held) {
    this.held = held;
    this.#microphone.enabled = this.hearing;
    this.emit("state");
  }

  /** Start a call, or give a typed chat its microphone. Throws if either can't be had. */
  async talk() {
    const ends = this.#ends;
    if (!this.#link?.ready) await get("me"); // a microphone that nobody can hear is not opened
    if (ends !== this.#ends || !(await this.#microphone.open(this.mode.device))) return;
    this.voiced = true;
    this.connect(true);
    this.set({ aloud: true });
    this.#wake();
  }

  type(text) {
    const message = { id: newId(), text };
    this.set({ aloud: this.voiced, outbox: [...this.mode.outbox, message] });
    this.connect();
    this.#link.text(message, this.voiced);
  }

  connect(greet = false) {
    if (this.#link) return;
    const { thread: resume, incognito } = this.mode;
    this.#link = new Link({ resume, incognito, greet }, (type, data) => this.#receive(type, data));
    this.#enter("connecting");
  }

  /** Take a call from another tab or device, typed, spoken or muted as it is there. */
  takeOver(thread) {
    this.set({ thread, aloud: false });
    this.#adopting = true;
    this.connect();
  }

  /** End the chat. Returns the words that never arrived. */
  end() {
    const { unsent } = this;
    this.#link?.close();
    this.#closeMicrophone();
    this.set({ thread: undefined, aloud: false, muted: false, outbox: [] });
    return unsent.map(({ text }) => text);
  }

  /** Ask for no answer to what is recorded already. */
  settle() {
    if (this.unsent.length < this.mode.outbox.length) this.set({ outbox: this.unsent });
  }

  async #reopen() {
    if (!this.voiced) return;
    await this.#microphone.open(this.mode.device).catch((error) => {
      this.speaker.tone(...CUT_OFF);
      this.#closeMicrophone();
      this.emit("state");
      this.emit("trouble", error);
    });
  }

  #receive(type, data) {
    if (type === "audio") return this.voiced && this.speaker.play(data);
    if (["interruption", "dropped", "closed"].includes(type) && !data?.reason) this.speaker.hush();
    if (this.voiced) {
      const cutOff = type === "dropped" || (type === "closed" && (data.reason || data.error));
      if (cutOff) this.speaker.tone(...CUT_OFF);
      if (type === "session" && this.state === "reconnecting") this.speaker.tone(...BACK);
    }
    if (type === "session") this.#joined(data);
    if (type === "transcript") this.#adopt(data.mode);
    if (type === "closed") {
      this.#link = undefined;
      this.#closeMicrophone();
      // A call that is refused for its cost is not recorded, which was not the user's choice.
      if (data.reason === "budget" && this.session?.incognito) this.set(this.#asked);
    }
    this.#followOutbox(type, data);
    this.emit(type, data);
    const state = this.#stateAfter(type, data);
    if (state) this.#enter(state);
  }

  #joined(session) {
    const resumed = Boolean(this.mode.thread);
    [this.session, this.#asked] = [session, { thread: this.mode.thread, incognito: this.mode.incognito }];
    this.set({ thread: session.id, incognito: session.incognito });
    if (resumed) this.#link.ask("transcript");
    // The server takes each id once, and answers a repeat only if it still owes the answer.
    for (const message of this.mode.outbox) this.#link.text(message, this.voiced);
  }

  #adopt({ voiced, muted = false, push = this.mode.push }) {
    if (!this.#adopting) return;
    this.#adopting = false;
    this.set({ muted, push });
    if (voiced) this.talk().catch((error) => this.emit("trouble", error));
  }

  #followOutbox(type, data) {
    const arrived = ["message", "repeat"].includes(type) && this.mode.outbox.find(({ id }) => id === data.id);
    const answered = type === "message" ? data.role === "assistant" : type === "trace" && "done_ms" in (data.timings ?? {});
    if (arrived) {
      arrived.recorded = true;
      this.set();
    } else if (answered || type === "lost" || (type === "closed" && data.reason === "replaced")) this.settle();
  }

  #stateAfter(type, data) {
    if (type === "message" && data.role === "user") return "thinking";
    if (type === "trace" && this.state === "thinking") return "listening";
    // After a holding phrase the answer is still to come.
    if (["hold", "reply", "notice", "interruption"].includes(type)) this.#answering = type === "hold";
    if (type === "bot-stopped-speaking" && this.#answering) return "thinking";
    return STATE_AFTER[type];
  }

  #enter(state) {
    this.state = state;
    this.emit("state");
  }

  #closeMicrophone() {
    this.#ends++;
    this.voiced = this.held = this.#adopting = false;
    this.#microphone.close();
    this.#microphone.enabled = false;
    this.#wakeLock?.then((lock) => lock?.release());
  }

  /** A hidden page loses its wake lock, and on a phone its audio is suspended too. */
  #wake() {
    if (!this.voiced) return;
    this.speaker.wake();
    this.#microphone.wake();
    this.#wakeLock = navigator.wakeLock?.request("screen").catch(() => null);
  }
}
