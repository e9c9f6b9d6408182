// The socket of one call. When it drops, it connects again and resumes the same session.

import { address, UNREACHABLE, worded } from "../api.js";
import { audioFrame, messageFrame, readFrame } from "./frames.js";

const RTVI_VERSION = "2.3.0";
const [HANG_UP, DROPPED] = [1000, 4000];
const GIVE_UP_MS = 300_000; // as long as the server keeps a dropped session
const SUSPENDED_MS = 90_000; // above the minute to which a hidden tab's timers are slowed
const STALLED_TICKS = 8;
const UNHEARD_MS = 30_000;

/**
 * `emit(type, data)` gets each RTVI message, each server message under its own type, and: "audio",
 * "interruption", "dropped", "lost" if there is no session to resume, and last "closed" with `{reason, error}`.
 */
export class Link {
  ready = false;
  #socket;
  #sent = 0;
  #askedAt; // when a text was sent after which nothing has come
  #droppedAt;
  #retry;
  #watch;

  constructor(options, emit) {
    Object.assign(this, { options, emit });
    this.#connect();
    this.#watchForStalls();
  }

  audio(samples, rate) {
    if (this.ready) this.#socket.send(audioFrame(samples, rate));
  }

  text({ id, text }, spoken) {
    if (!this.ready) return;
    this.#askedAt ??= Date.now();
    this.#send("send-text", { content: text, options: { audio_response: spoken } }, id);
  }

  ask(t, d) {
    if (this.ready) this.#send("client-message", { t, d });
  }

  /** With `forNow`, the server keeps the session for this tab to come back to. */
  close({ forNow, ...outcome } = {}) {
    clearInterval(this.#watch);
    this.#release(forNow ? DROPPED : HANG_UP);
    this.emit("closed", outcome);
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
      this.#askedAt = undefined;
      if (frame?.type === "server-message") this.#receive(frame.data.type, frame.data);
      else if (frame?.type === "server-response") this.#receive(frame.data.t, frame.data.d);
      else if (frame) this.#receive(frame.type, frame.data);
    };
    socket.onclose = () => this.#drop();
  }

  #send(type, data, id = String(++this.#sent)) {
    this.#socket.send(messageFrame({ label: "rtvi-ai", type, id, data }));
  }

  #receive(type, data) {
    if (type === "ended") return this.close({ reason: data.reason });
    if (type === "error" && data.fatal) {
      if (!this.options.resume || !/has no session/.test(data.error)) return this.close({ error: worded(data.error) });
      this.#release(HANG_UP);
      this.options = { ...this.options, resume: undefined };
      this.emit("lost");
      return this.#connect();
    }
    if (type === "trace" && data.guess === "discarded") return; // no turn has ended
    if (type === "session") {
      this.options = { ...this.options, resume: data.id, incognito: data.incognito, greet: false };
      this.ready = true;
      this.#droppedAt = undefined;
    }
    this.emit(type, data);
  }

  #release(code) {
    clearTimeout(this.#retry);
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close(code);
    this.ready = false;
    this.#askedAt = undefined;
  }

  #drop() {
    this.#release(DROPPED);
    const first = !this.#droppedAt;
    const down = Date.now() - (this.#droppedAt ??= Date.now());
    if (down > GIVE_UP_MS) return this.close({ error: UNREACHABLE });
    this.#retry = setTimeout(() => this.#connect(), Math.min(5000, 250 + down / 2));
    if (first) this.emit("dropped");
  }

  /** A socket can look open long after the machine slept or its network went away. */
  #watchForStalls() {
    let [ticked, queued, stalls] = [Date.now(), 0, 0];
    this.#watch = setInterval(() => {
      const { bufferedAmount } = this.#socket;
      stalls = bufferedAmount && bufferedAmount >= queued ? stalls + 1 : 0;
      const slept = Date.now() - ticked > SUSPENDED_MS;
      [ticked, queued] = [Date.now(), bufferedAmount];
      if (slept && this.#droppedAt) this.#droppedAt = Date.now();
      const unheard = Date.now() - this.#askedAt > UNHEARD_MS;
      if (this.ready && (slept || unheard || stalls >= STALLED_TICKS)) this.#drop();
    }, 1000);
  }
}
