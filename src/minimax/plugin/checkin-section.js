// The card's section with the seven days of the check-in, and the button that claims today's points.

import { createElement, paragraph, problemNotice, row } from "./elements.js";
import { MINIMAX_TIMEOUT_MS, ask } from "./requests.js";
import { Section } from "./section.js";
import { formatPoints, say } from "./words.js";

/** @extends {Section<StatusPart>} */
export class CheckinSection extends Section {
  #isClaiming = false;
  /** @type {Outcome<ClaimReceipt> | undefined} */
  #lastClaim;

  /** @param {CardContext} card */
  constructor(card) {
    super(card, { name: "checkin", url: `${card.routes.status}?part=signin`, timeoutMs: MINIMAX_TIMEOUT_MS });
  }

  /** @param {StatusPart} answer */
  drawAnswer({ signin: checkin }) {
    if (!checkin) return undefined;
    const days = checkin.days.map(({ day, points, state, today }) =>
      createElement(
        "li",
        { className: state, ariaCurrent: today ? "date" : null },
        paragraph("small", say("day", day)),
        paragraph("amount", String(points)),
        paragraph("small", state === "claimed" ? "✓" : ""),
      ),
    );
    return [
      row(createElement("h3", {}, say("checkinIn", checkin.timeZone)), this.#drawButton(checkin)),
      this.#drawLastClaim(checkin),
      createElement("ol", { className: "days" }, ...days),
    ];
  }

  /** @param {Checkin} checkin */
  #drawButton({ claimableToday, claimedToday, todayPoints }) {
    let label = say(claimedToday ? "claimed" : "nothingToClaim");
    if (this.#isClaiming) label = say("claiming");
    else if (claimableToday) label = say("claim", formatPoints(todayPoints));
    const disabled = this.#isClaiming || !claimableToday;
    return createElement("button", { id: "claim", className: "main", disabled, onclick: () => this.#claim() }, label);
  }

  /**
   * Says how the last claim went, for as long as the check-in agrees. A claim whose answer was lost can
   * turn out to have counted, and a new day can begin.
   * @param {Checkin} checkin
   */
  #drawLastClaim({ claimedToday }) {
    const { value: receipt, problem } = this.#lastClaim ?? {};
    if (problem && !claimedToday) return problemNotice(problem, say("claimFailed"));
    if (!receipt || !claimedToday) return (this.#lastClaim = undefined);
    const added = say("claimedNow", formatPoints(Number(receipt.data?.points ?? this.answer?.signin?.todayPoints)));
    const [className, text] = receipt.alreadyClaimed ? ["notice", say("claimedBefore")] : ["good", added];
    return createElement("p", { className, role: "status" }, text);
  }

  async #claim() {
    this.#isClaiming = true;
    this.#lastClaim = undefined;
    this.card.draw();
    const outcome = await ask(this.card.routes.claim, { body: {}, timeoutMs: MINIMAX_TIMEOUT_MS });
    this.#isClaiming = false;
    this.#lastClaim = outcome;
    // The new check-in may be slow to arrive, and the button must not offer the points meanwhile.
    if (outcome.value && this.answer?.signin) markTodayClaimed(this.answer.signin);
    this.card.reloadBalances();
  }
}

/** @param {Checkin} checkin */
function markTodayClaimed(checkin) {
  checkin.claimedToday = true;
  checkin.claimableToday = false;
  for (const day of checkin.days) if (day.today) day.state = "claimed";
}
