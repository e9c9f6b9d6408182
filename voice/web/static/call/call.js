// A call: the link, the microphone and the speaker, and the state that they add up to.

import { timezone } from "../api.js";
import { Link } from "./link.js";
import { Microphone } from "./microphone.js";
import { Speaker } from "./speaker.js";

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
  session;
  microphone = new Microphone(
    (samples, rate) => {
      this.#link?.audio(samples, rate);
      this.emit("level", samples);
    },
    () => this.changeMicrophone(),
  );
  speaker = new Speaker();
  #link;
  #device;
  #wakeLock;
  #answering = false;

  /** `emit(type, data)` gets the link's events, "level", "notice", and "state" on any change. */
  constructor(emit) {
    this.emit = emit;
    document.addEventListener("visibilitychange", () => document.hidden || this.#wake());
    navigator.mediaDevices?.addEventListener("devicechange", () => this.changeMicrophone());
  }

  /** Start a call, or give a typed chat its microphone. Throws if there is none to be had. */
  async talk(device, options) {
    this.#device = device;
    await this.microphone.open(device);
    this.voiced = true;
    this.connect(options);
    this.#wake();
  }

  type(text, options) {
    this.connect({ greet: false, ...options });
    this.#link.text(text, this.voiced);
    this.emit("typed", { text });
  }

  connect(options) {
    const fresh = !this.#link;
    this.#link ??= new Link({ timezone, ...options }, (type, data) => this.#receive(type, data));
    this.#enter(fresh ? "connecting" : this.state);
  }

  hangUp() {
    this.#link?.close();
  }

  async changeMicrophone(device = this.#device) {
    this.#device = device;
    if (!this.voiced) return;
    await this.microphone.open(device).catch(({ message }) => {
      this.speaker.tone(...CUT_OFF);
      this.#closeMicrophone();
      this.#enter(this.state);
      this.emit("notice", { text: message });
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
    if (type === "session") this.session = data;
    if (type === "closed") {
      this.#link = undefined;
      this.#closeMicrophone();
    }
    this.emit(type, data);
    const state = this.#stateAfter(type, data);
    if (state) this.#enter(state);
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
    this.emit("state", state);
  }

  #closeMicrophone() {
    this.voiced = false;
    this.microphone.close();
    this.#wakeLock?.then((lock) => lock?.release());
  }

  /** A hidden page loses its wake lock, and on a phone its audio is suspended too. */
  #wake() {
    if (!this.voiced) return;
    this.speaker.wake();
    this.microphone.wake();
    this.#wakeLock = navigator.wakeLock?.request("screen").catch(() => null);
  }
}
