// The socket of one call. When it drops, it connects again and resumes the same session.

import { address } from "../api.js";
import { audioFrame, messageFrame, readFrame } from "./frames.js";

const RTVI_VERSION = "2.3.0";
const [HANG_UP, DROPPED] = [1000, 4000];
const GIVE_UP_MS = 300_000; // as long as the server keeps a dropped session
const SUSPENDED_MS = 90_000; // above the minute to which a hidden tab's timers are slowed
const STALLED_TICKS = 8;
const UNREACHABLE = "Annie can’t be reached. Check that the server is running.";

/**
 * `emit(type, data)` gets each RTVI message, each server message under its own type, and:
 * "audio", "interruption", "dropped", and last of all "closed" with `{reason, error}`.
 */
export class Link {
  #socket;
  #ready = false;
  #sent = 0;
  #unanswered = []; // typed messages that the server has not yet recorded
  #droppedAt;
  #retry;
  #watch;

  constructor(options, emit) {
    Object.assign(this, { options, emit });
    this.#connect();
    this.#watchForStalls();
  }

  audio(samples, rate) {
    if (this.#ready) this.#socket.send(audioFrame(samples, rate));
  }

  text(content, spoken) {
    const data = { content, options: { audio_response: spoken } };
    this.#unanswered.push(data);
    if (this.#ready) this.#send("send-text", data);
  }

  close(outcome = {}) {
    clearInterval(this.#watch);
    this.#release(HANG_UP);
    this.emit("closed", { ...outcome, unsent: this.#unanswered.map(({ content }) => content) });
  }

  #connect() {
    const url = address("ws", this.options);
    url.protocol = url.protocol.replace("http", "ws");
    const socket = (this.#socket = new WebSocket(url));
    socket.binaryType = "arraybuffer";
    socket.onopen = () =>
      this.#send("client-ready", { version: RTVI_VERSION, about: { library: "annie-page" } });
    socket.onmessage = ({ data }) => {
      const frame = readFrame(data);
      if (frame?.type === "server-message") this.#receive(frame.data.type, frame.data);
      else if (frame) this.#receive(frame.type, frame.data);
    };
    socket.onclose = () => this.#drop();
  }

  #send(type, data) {
    this.#socket.send(messageFrame({ label: "rtvi-ai", type, id: String(++this.#sent), data }));
  }

  #receive(type, data) {
    if (type === "ended") return this.close({ reason: data.reason });
    if (type === "error" && data.fatal) return this.close({ error: data.error });
    if (type === "trace" && data.guess === "discarded") return; // no turn has ended
    if (type === "session") {
      this.options = { ...this.options, resume: data.id };
      this.#ready = true;
      this.#droppedAt = undefined;
      for (const typed of this.#unanswered) this.#send("send-text", typed);
    }
    if (type === "message" && data.role === "user") {
      const index = this.#unanswered.findIndex(({ content }) => content === data.text);
      if (index >= 0) this.#unanswered.splice(index, 1);
    }
    this.emit(type, data);
  }

  #release(code) {
    clearTimeout(this.#retry);
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close(code);
    this.#ready = false;
  }

  #drop() {
    const wasUp = this.#ready;
    this.#release(DROPPED);
    const down = Date.now() - (this.#droppedAt ??= Date.now());
    if (!this.options.resume || down > GIVE_UP_MS) return this.close({ error: UNREACHABLE });
    if (wasUp) this.emit("dropped");
    this.#retry = setTimeout(() => this.#connect(), Math.min(5000, 250 + down / 2));
  }

  /** A socket can look open long after the machine slept or its network went away. */
  #watchForStalls() {
    let [ticked, queued, stalls] = [Date.now(), 0, 0];
    this.#watch = setInterval(() => {
      const { bufferedAmount } = this.#socket;
      stalls = bufferedAmount && bufferedAmount >= queued ? stalls + 1 : 0;
      const slept = Date.now() - ticked > SUSPENDED_MS;
      [ticked, queued] = [Date.now(), bufferedAmount];
      if (slept) this.#droppedAt = undefined;
      if (this.#ready && (slept || stalls >= STALLED_TICKS)) this.#drop();
    }, 1000);
  }
}
