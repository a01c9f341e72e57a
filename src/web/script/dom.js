// The helpers that the other modules share. `assets.rs` joins all of them into one script.

/**
 * Returns the HTML elements that match a selector, as an array.
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {HTMLElement[]}
 */
export const queryAll = (selector, within = document) =>
  [...within.querySelectorAll(selector)].filter((element) => element instanceof HTMLElement);

/** @param {string} selector */
export const queryOne = (selector) => /** @type {HTMLElement | null} */ (document.querySelector(selector));

export const root = document.documentElement;
/** The height of the top bar in pixels. It must match `--bar` in base.css. */
export const TOP_BAR_HEIGHT = 52;
export const SERVER_STOPPED_MESSAGE = "deja view has stopped. Start it again, and use the address that it prints.";

/** Returns whether the page was reloaded, or reached with Back or Forward. */
export const isRevisit = () =>
  performance.getEntriesByType("navigation").some((entry) => "type" in entry && entry.type !== "navigate");

/**
 * Creates a paragraph that reports a failure.
 * @param {string} text
 */
export function createProblem(text) {
  const note = Object.assign(document.createElement("p"), { className: "note problem", textContent: text });
  note.setAttribute("role", "alert");
  return note;
}
