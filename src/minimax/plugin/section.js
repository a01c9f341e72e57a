// What all sections of the card share: loading their data, and showing the wait, the failure and the retry.

import { createElement, paragraph, problemNotice, row, updateChildren } from "./elements.js";
import { ask } from "./requests.js";
import { say } from "./words.js";

/** After this long, a section says that it is still waiting. */
const SLOW_AFTER_MS = 5_000;

/**
 * A box of the card with a request of its own. A subclass draws the answer.
 * @template Answer
 */
export class Section {
  /** @type {Answer | undefined} The last answer, which a later failure does not remove. */
  answer;
  /** @type {Problem | undefined} The failure of the last request. */
  problem;
  /** @type {AbortController | undefined} Cancels the request that is under way. */
  #request;
  #isSlow = false;

  /**
   * @param {CardContext} card
   * @param {{name: "account" | "points" | "checkin" | "models", url: string, timeoutMs?: number}} source
   */
  constructor(card, source) {
    this.card = card;
    this.source = source;
    this.element = createElement("section", { className: source.name, ariaLabel: say(source.name) });
  }

  /** Asks for new data, unless a request is under way. A slow answer therefore always arrives. */
  async refresh() {
    return !this.#request && this.reload();
  }

  /**
   * Asks for new data after a change, which has outdated the answer to any request under way.
   * @returns {Promise<boolean>} Whether this request ended without being dropped.
   */
  async reload() {
    this.cancel();
    const request = (this.#request = new AbortController());
    const slowTimer = setTimeout(() => {
      this.#isSlow = true;
      this.card.draw();
    }, SLOW_AFTER_MS);
    request.signal.onabort = () => clearTimeout(slowTimer);
    this.card.draw();
    const { url, timeoutMs } = this.source;
    const { value, problem } = await ask(url, { timeoutMs, cancel: request.signal });
    if (request.signal.aborted) return false;
    this.cancel();
    this.answer = value ?? this.answer;
    this.problem = problem;
    this.card.draw();
    return true;
  }

  /** Drops the request that is under way. */
  cancel() {
    this.#request?.abort();
    this.#request = undefined;
    this.#isSlow = false;
  }

  /**
   * Returns the section's heading and content.
   * @param {Answer} _answer
   * @returns {Child[] | undefined} `undefined` if the answer has nothing to show.
   */
  drawAnswer(_answer) {
    return undefined;
  }

  draw() {
    const content = this.answer && this.drawAnswer(this.answer);
    const [heading = createElement("h3", {}, say(this.source.name)), ...rest] = content ?? [];
    this.element.ariaBusy = String(!this.answer && !this.problem);
    updateChildren(this.element, [heading, ...this.#drawState(!!content), ...rest]);
  }

  /** @type {(hasContent: boolean) => Child[]} */
  #drawState(hasContent) {
    const { problem, card } = this;
    /** @type {(text: string) => HTMLElement} */
    const status = (text) => createElement("p", { className: "small", role: "status" }, text);
    const slowNote = this.#isSlow && status(say("slow"));
    if (problem && !card.isExplainedElsewhere(this, problem)) {
      const label = say(this.#request ? "retrying" : "retry");
      const retry = createElement("button", { id: `retry ${this.source.name}`, onclick: card.refresh }, label);
      return [problemNotice(problem), row(retry, slowNote), hasContent && paragraph("small", say("outdated"))];
    }
    if (hasContent) return [problem && paragraph("small", say("outdated"))];
    return [slowNote || status(say(problem || this.answer ? "seeAccount" : "loading"))];
  }
}
