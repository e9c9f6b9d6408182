// The conversation on screen. Words show as they are heard or played, until the server records them.

import { get, path } from "../api.js";
import { byId, fill, words } from "../dom.js";
import { behind, line } from "./lines.js";

const NEAR_END_PIXELS = 120;

export class Captions {
  #log = byId("log");
  #lines = new Map(); // by `session/id`
  #session;
  #heard = "";
  #interim = "";
  #typed = [];
  #reply = "";
  #replying = false;

  /** Take one of the call's events. `spoken` says whether replies are being read aloud. */
  receive(type, data, spoken) {
    const scroller = byId("scroller");
    const gap = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
    if (this.#apply(type, data, spoken) === false) return;
    const live = [
      ...this.#typed.map((text) => ["user", text]),
      ["user", `${this.#heard} ${this.#interim}`.trim()],
      ["assistant", this.#reply.trim()],
    ].filter(([, text]) => text);
    fill(byId("live"), live.map(([role, text]) => line({ role, text })));
    byId("welcome").hidden = Boolean(live.length || this.#log.firstChild);
    if (gap < NEAR_END_PIXELS || type === "typed") scroller.scrollTop = scroller.scrollHeight;
  }

  clear() {
    this.#lines.clear();
    fill(this.#log);
  }

  /** Show what was said in a session before this tab joined it. */
  async catchUp(session) {
    const { messages = [] } = await get(path`sessions/${session}`).catch(() => ({}));
    this.clear();
    this.#session = session;
    for (const message of messages) this.receive("message", message);
  }

  #apply(type, data, spoken) {
    switch (type) {
      case "session":
        return (this.#session = data.id);
      case "typed":
        return this.#typed.push(data.text);
      case "user-transcription":
        if (data.final) this.#heard += ` ${data.text}`;
        return (this.#interim = data.final ? "" : data.text);
      case "reply":
      case "hold":
        return void (this.#replying = type === "reply");
      case "bot-tts-text":
        return spoken && this.#replying && (this.#reply += ` ${data.text}`);
      case "bot-llm-text":
        return !spoken && (this.#reply += data.text);
      case "message":
        return this.#record(data);
      case "notice":
        this.#replying = false;
        return this.#log.append(words("p.notice", data.text));
      case "trace":
        if (data.reply || data.errors) this.#reply = "";
        return this.#lines.get(`${this.#session}/${data.reply}`)?.append(behind(data) ?? "");
      case "closed":
        this.#typed = [];
      // falls through
      case "dropped":
        return (this.#heard = this.#interim = this.#reply = "");
      default:
        return false;
    }
  }

  #record(message) {
    const key = `${this.#session}/${message.id}`;
    const [before, now] = [this.#lines.get(key), line(message)];
    this.#lines.set(key, now);
    if (before) {
      now.append(...before.querySelectorAll("details"));
      return before.replaceWith(now);
    }
    this.#log.append(now);
    const typed = this.#typed.indexOf(message.text);
    if (message.role !== "user") [this.#reply, this.#replying] = ["", false];
    else if (typed >= 0) this.#typed.splice(typed, 1);
    else this.#heard = this.#interim = "";
  }
}
