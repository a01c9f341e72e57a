// Brings the user back to the same place in a list. Pages are never cached, so Back loads them anew.
import { isRevisit, queryAll, queryOne } from "./dom.js";

/**
 * @typedef {object} Place
 * @property {number} scroll
 * @property {string | null} link The address of the link that the user followed.
 * @property {number} occurrence How many earlier links have the same address.
 * @property {boolean[]} unfolded Whether each foldable element was unfolded.
 */

const FOLDABLE = "#results :is(details, .foldable)";

/** @param {string | null} address */
const linksTo = (address) =>
  [...document.querySelectorAll("#results a[href]")].filter((link) => link.getAttribute("href") === address);

/**
 * Saves the place in the current entry of the browser's history.
 * @param {Element | null} link
 */
function savePlace(link) {
  const address = link?.getAttribute("href") ?? null;
  /** @type {Place} */
  const place = {
    scroll: scrollY,
    link: address,
    occurrence: link ? linksTo(address).indexOf(link) : 0,
    unfolded: queryAll(FOLDABLE).map((element) => element.matches("[open], .foldable:not(.folded)")),
  };
  history.replaceState(place, "");
}

/** @param {Place} place */
function restorePlace(place) {
  for (const [index, element] of queryAll(FOLDABLE).entries()) {
    if (!place.unfolded[index]) continue;
    element.classList.remove("folded");
    if (element instanceof HTMLDetailsElement) element.open = true;
  }
  const link = linksTo(place.link)[place.occurrence];
  if (link instanceof HTMLElement) link.focus({ preventScroll: true });
  scrollTo(0, place.scroll);
}

/** Restores the place on a return to the page. A first visit starts in the search box instead. */
export function keepPlace() {
  if (!isRevisit()) queryOne("#filters #query")?.focus();
  else if (history.state) restorePlace(history.state);
  addEventListener("click", ({ target }) => {
    const link = target instanceof Element && target.closest("a[href]");
    if (link) savePlace(link);
  });
  addEventListener("beforeunload", () => history.state?.scroll === scrollY || savePlace(null));
}
