// The card's section with the balance of points.

import { createElement, paragraph } from "./elements.js";
import { MINIMAX_TIMEOUT_MS } from "./requests.js";
import { Section } from "./section.js";
import { formatPoints, formatTime, say } from "./words.js";

/** @extends {Section<StatusPart>} */
export class PointsSection extends Section {
  /** @param {CardContext} card */
  constructor(card) {
    super(card, { name: "points", url: `${card.routes.status}?part=points`, timeoutMs: MINIMAX_TIMEOUT_MS });
  }

  /** @param {StatusPart} answer */
  drawAnswer({ points }) {
    if (!points) return undefined;
    const { remaining, consumed, granted, expireAtMs } = points;
    return [
      createElement("h3", {}, say("points")),
      paragraph("figure", formatPoints(remaining)),
      paragraph("small", say("spent", formatPoints(consumed), formatPoints(granted))),
      !!expireAtMs && paragraph("small", say("lapse", formatTime(expireAtMs, { dateStyle: "medium" }))),
    ];
  }
}
