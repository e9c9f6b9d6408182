// The conversation on screen. Words show as they are heard or played, until the server records them.

import { get, path } from "../api.js";
import { byId, fill, h, words } from "../dom.js";
import { keep, kept } from "../tab.js";
import { behind, line } from "./lines.js";

const NEAR_END_PIXELS = 120;
const [KEPT_LINES, EARLIER_LINES, EARLIER_SESSIONS] = [100, 300, 20];
const [SETTLING_MS, SETTLING_TRIES] = [700, 12];

const keyOf = ({ session, id }) => `${session}/${id}`;

export class Captions {
  #log = byId("log");
  #scroller = byId("scroller");
  #lines = new Map(); // `session/id` → {message, element}
  #session;
  #recorded; // the latest session that has a journal
  #incognito = false;
  #chat = 0; // rises with each new chat, so that a late answer about the last one is dropped
  #following = true;
  #heard = "";
  #interim = "";
  #reply = "";
  #replying = false;

  constructor() {
    const scroller = this.#scroller;
    let top = 0;
    scroller.onscroll = () => {
      if (!scroller.clientHeight) return;
      const near = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PIXELS;
      if (near || scroller.scrollTop < top) this.#following = near;
      top = scroller.scrollTop;
    };
    new ResizeObserver(() => this.follow()).observe(scroller);
  }

  /** Take one of the call's events. `spoken` says whether replies are being read aloud. */
  receive(type, data, spoken) {
    if (this.#apply(type, data, spoken) !== false) this.#draw();
  }

  /** Show the typed messages that the server does not have yet. */
  unsent(messages, label) {
    const marked = ({ text }) => {
      const element = line({ role: "user", text });
      element.append(h("span.who", {}, label));
      return element;
    };
    if (messages.length > byId("unsent").children.length) this.#following = true;
    fill(byId("unsent"), messages.map(marked));
    this.#draw();
  }

  follow() {
    if (this.#following) this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  /** Start on a clean screen, with what a session holds so far if one is given. */
  open(session) {
    this.#chat++;
    this.#lines.clear();
    this.#session = this.#recorded = session;
    this.#following = true;
    fill(this.#log);
    this.#keep();
    this.#draw();
    return this.sync().catch(() => {});
  }

  /** Show the chat from before a reload: at once from this tab's copy, then as the journal has it. */
  restore() {
    const { recorded, messages = [] } = kept("captions", {});
    this.#session = this.#recorded = recorded;
    this.#merge(messages, true);
    this.sync(true).catch(() => {});
  }

  /** Add what the journal has and the screen lacks; if `strict`, also drop what it no longer has. */
  async sync(strict) {
    const [chat, before] = [this.#chat, [...this.#lines]];
    let [found, id, over] = [[], this.#recorded];
    for (let hops = 0; id && hops < EARLIER_SESSIONS && found.length < EARLIER_LINES; hops++) {
      const session = await get(path`sessions/${id}`).catch((error) => {
        if (error.status !== 404) throw error;
      });
      over ??= !session || Boolean(session.ended_at);
      found = (session?.messages ?? []).map((one) => ({ ...one, session: id, source: session.source })).concat(found);
      id = session?.continues;
    }
    if (chat !== this.#chat) return true;
    const standing = new Set(found.map(keyOf));
    if (strict) this.#remove(before.filter(([key]) => !standing.has(key)));
    this.#merge(found, true);
    return over ?? true;
  }

  /** Something was erased. If the journal can't say what, all that came from it leaves the screen. */
  async forgot() {
    this.#log.querySelectorAll(":scope > .notice, details").forEach((one) => one.remove());
    await this.sync(true).catch(() => this.#remove([...this.#lines]));
    this.#settle(1); // a line of this very moment may not have been in the journal yet
  }

  /** The server records a reply that was cut short only after the link has closed. */
  async #settle(tries = SETTLING_TRIES) {
    for (const chat = this.#chat; tries-- && chat === this.#chat; ) {
      await new Promise((resolve) => setTimeout(resolve, SETTLING_MS));
      if (await this.sync().catch(() => true)) return;
    }
  }

  #apply(type, data, spoken) {
    switch (type) {
      case "session":
        [this.#session, this.#incognito] = [data.id, data.incognito];
        if (!data.incognito) this.#recorded = data.id;
        return this.#keep();
      case "transcript":
        return this.#merge(data.messages.filter((one) => !this.#lines.has(keyOf(one))), false, data.messages);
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
        if (this.#put({ ...data, session: this.#session }, (element) => this.#log.append(element))) {
          if (data.role === "user") this.#heard = this.#interim = "";
          else [this.#reply, this.#replying] = ["", false];
        } else if (data.role !== "user" && data.text === this.#reply.trim()) this.#reply = "";
        return this.#keep();
      case "lost":
        return this.#log.append(h("p.notice", {}, "The chat so far is no longer there, so this is a new one."));
      case "notice":
        this.#replying = false;
        return this.#log.append(words("p.notice", data.text));
      case "trace":
        if (data.reply || data.errors) this.#reply = "";
        return this.#lines.get(`${this.#session}/${data.reply}`)?.element.append(behind(data) ?? "");
      case "closed":
        this.#settle(data.reason === "replaced" ? 1 : undefined);
      // falls through
      case "dropped":
        return (this.#heard = this.#interim = this.#reply = "");
      default:
        return false;
    }
  }

  /** Show a message, or its new revision. Returns whether it was new, and so had to be `insert`ed. */
  #put(message, insert) {
    const before = this.#lines.get(keyOf(message));
    if (before?.message.text === message.text && before.message.interrupted === message.interrupted) return false;
    const element = line(message);
    const unrecorded = this.#incognito && message.session === this.#session;
    this.#lines.set(keyOf(message), { message, element, unrecorded });
    element.append(...(before?.element.querySelectorAll("details") ?? []));
    if (before) before.element.replaceWith(element);
    else insert(element);
    return !before;
  }

  /** Put messages among those on screen, in the `order` given. With none in common, they are `older` or newer. */
  #merge(messages, older, order = messages) {
    const [wanted, elementOf] = [new Set(messages), (one) => this.#lines.get(keyOf(one))?.element];
    const first = order.map(elementOf).find(Boolean) ?? (older ? this.#log.firstChild : null);
    let previous;
    for (const message of order) {
      const insert = (element) => (previous ? previous.after(element) : this.#log.insertBefore(element, first));
      if (wanted.has(message)) this.#put(message, insert);
      previous = elementOf(message);
    }
    this.#keep();
    this.#draw();
  }

  #remove(entries) {
    for (const [key] of entries.filter(([, { unrecorded }]) => !unrecorded)) {
      this.#lines.get(key)?.element.remove();
      this.#lines.delete(key);
    }
    this.#keep();
    this.#draw();
  }

  #keep() {
    const shown = new Map([...this.#lines.values()].map((one) => [one.element, one]));
    const last = [...this.#log.children].slice(-KEPT_LINES).map((element) => shown.get(element));
    const messages = last.filter((one) => one && !one.unrecorded).map(({ message }) => message);
    keep("captions", { recorded: this.#recorded, messages });
  }

  #draw() {
    const live = [
      ["user", `${this.#heard} ${this.#interim}`.trim()],
      ["assistant", this.#reply.trim()],
    ].filter(([, text]) => text);
    fill(byId("live"), live.map(([role, text]) => line({ role, text })));
    byId("welcome").hidden = Boolean(live.length || this.#log.firstChild || byId("unsent").firstChild);
    this.follow();
  }
}
