// The card's section on the sign-in and its renewal. It reads only local files, so it never waits for MiniMax.

import { createElement, paragraph, paragraphWithCode, problemNotice, row, technicalDetails } from "./elements.js";
import { MINIMAX_TIMEOUT_MS, ask } from "./requests.js";
import { Section } from "./section.js";
import { explain, formatTime, say } from "./words.js";

/** @extends {Section<Status>} */
export class AccountSection extends Section {
  #isRenewing = false;
  /** @type {Problem | undefined} The failure of the last renewal that the user asked for. */
  #renewalFailure;

  /** @param {CardContext} card */
  constructor(card) {
    super(card, { name: "account", url: `${card.routes.status}?part=account` });
  }

  /**
   * Returns whether this section shows a problem of the same kind.
   * @param {Problem} problem
   */
  explains({ code }) {
    const shown = this.problem ?? this.answer?.problem ?? this.answer?.renewalProblem;
    return shown?.code === code;
  }

  /** @param {Status} status */
  drawAnswer(status) {
    // An old "Signed in" beside an error would only mislead.
    if (this.problem) return undefined;
    if (!status.renewalProblem) this.#renewalFailure = undefined;
    const heading = createElement("h3", {}, say("account"));
    if (!status.signedIn) return [heading, ...this.#drawSignedOut(status.problem)];
    const identity = [say(status.expired ? "expired" : "signedIn"), say(status.region), status.accountId];
    return [
      heading,
      paragraph(status.expired ? "state bad" : "state", identity.filter(Boolean).join(" · ")),
      paragraph("small", describeExpiry(status)),
      ...this.#drawRenewal(status),
    ];
  }

  /** @type {(problem: Problem | null) => Child[]} */
  #drawSignedOut(problem) {
    return [
      paragraph("state", say("signedOut")),
      problem && problem.code !== "signed_out" && paragraphWithCode("bad", explain(problem)),
      paragraphWithCode("", say("signInStep")),
      problem && technicalDetails(problem),
      row(createElement("button", { id: "check again", onclick: this.card.refresh }, say("checkAgain"))),
    ];
  }

  /** @type {(status: Status) => Child[]} */
  #drawRenewal({ selfRenewal, renewalProblem, canRenewNow, expired }) {
    const signInStep = paragraphWithCode("small", say("signInStep"));
    if (!selfRenewal.hasRefreshToken) {
      return [paragraph("bad", explain({ code: "no_refresh_token", message: "" })), signInStep];
    }
    if (selfRenewal.inFlight || this.#isRenewing) {
      return [createElement("p", { className: "small", role: "status" }, say("renewing"))];
    }
    if (!renewalProblem) {
      return [paragraph("small", expired ? say("renewalDue") : say("renewalOn", selfRenewal.marginMs / 60_000))];
    }
    const nextTry = paragraph("small", say("nextTry", formatTime(selfRenewal.blockedUntil ?? 0, { timeStyle: "medium" })));
    const tryNow = createElement("button", { id: "renew", className: "main", onclick: () => this.#renew() }, say("tryNow"));
    const failure = this.#renewalFailure;
    return [
      problemNotice(renewalProblem),
      failure && failure.code !== renewalProblem.code && problemNotice(failure),
      ...(canRenewNow ? [row(tryNow, nextTry)] : [nextTry, paragraph("small", say("noEarlyTry")), signInStep]),
    ];
  }

  async #renew() {
    this.#isRenewing = true;
    this.card.draw();
    const { problem } = await ask(this.card.routes.renew, { body: {}, timeoutMs: MINIMAX_TIMEOUT_MS });
    await this.reload();
    this.#isRenewing = false;
    this.#renewalFailure = problem;
    this.card.draw();
    this.card.refresh();
  }
}

/** @param {Status} status */
function describeExpiry({ expired, expiresAtMs }) {
  const expiry = formatTime(expiresAtMs ?? 0, { dateStyle: "medium", timeStyle: "short" });
  if (!expired) return say("validUntil", expiry);
  return (expiresAtMs ?? 0) > Date.now() ? say("tokenRefused") : say("expiredAt", expiry);
}
