// The MiniMax settings card, which both DSH and the standalone panel show. It puts the sections
// together and keeps them up to date.

import { AccountSection } from "./account-section.js";
import { CheckinSection } from "./checkin-section.js";
import { createElement, paragraph } from "./elements.js";
import { ModelsSection } from "./models-section.js";
import { PointsSection } from "./points-section.js";
import { say } from "./words.js";

const POLL_MS = 30_000;

/**
 * Returns the shadow root of `host`, with the card's styles.
 * @param {HTMLElement} host
 */
export function styledRootOf(host) {
  const root = host.shadowRoot ?? host.attachShadow({ mode: "open" });
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(CARD_CSS);
  root.adoptedStyleSheets = [sheet];
  return root;
}

/**
 * Shows the card in `host`. Returns a function that stops its polling; saves under way still finish.
 * @type {(host: HTMLElement, routes: Routes) => () => void}
 */
export function mountCard(host, routes) {
  /** @type {CardContext} */
  const card = {
    routes,
    draw: () => sections.forEach((section) => section.draw()),
    refresh() {
      account.refresh();
      models.refresh();
      // A call to MiniMax can renew or end the sign-in.
      for (const section of balances) section.refresh().then((hasAnswered) => hasAnswered && account.reload());
    },
    reloadBalances: () => balances.forEach((section) => section.reload()),
    isExplainedElsewhere: (section, problem) => section !== account && account.explains(problem),
  };
  const account = new AccountSection(card);
  const balances = [new PointsSection(card), new CheckinSection(card)];
  const models = new ModelsSection(card);
  const sections = [account, ...balances, models];

  const heading = createElement("header", {}, createElement("h2", {}, "MiniMax Code"), paragraph("small", say("about")));
  styledRootOf(host).replaceChildren(heading, ...sections.map((section) => section.element));
  card.refresh();

  // Coming back to the page shows at once what was changed in another tab or in MiniMax Code.
  const refreshIfVisible = () => document.hidden || card.refresh();
  const timer = setInterval(refreshIfVisible, POLL_MS);
  document.addEventListener("visibilitychange", refreshIfVisible);
  return () => {
    clearInterval(timer);
    document.removeEventListener("visibilitychange", refreshIfVisible);
    // A browser opens few connections to one server, and DSH's page needs them.
    for (const section of sections) section.cancel();
  };
}
