// Marks the words that the search matched, and opens a session at the best of them.
import { isRevisit, queryAll, queryOne } from "./dom.js";

/**
 * Wraps the words that the search matched in <mark> elements.
 * @param {HTMLElement} within
 */
export function highlightMatches(within) {
  // In reverse order, a word is tried before its own prefix.
  const words = queryOne("#transcript")?.dataset.mark?.split(" ").filter(Boolean).sort().reverse();
  if (!words?.length) return;
  const pattern = new RegExp(words.map((word) => word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")).join("|"), "gi");
  const walker = document.createTreeWalker(within, NodeFilter.SHOW_TEXT);
  /** @type {Node[]} */
  const nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  for (const node of nodes) {
    const text = node.textContent ?? "";
    // A match must start a word, or a part of a camel-case identifier.
    const found = [...text.matchAll(pattern)].filter(
      ({ index }) => !/^[A-Za-z][a-z]/.test(index ? text.slice(index - 1, index + 1) : ""),
    );
    if (!found.length || !node.parentElement?.closest(".body, .raw, summary code")) continue;
    for (const { 0: word, index } of found.reverse()) {
      const range = new Range();
      range.setStart(node, index);
      range.setEnd(node, index + word.length);
      range.surroundContents(document.createElement("mark"));
    }
  }
}

/**
 * Focuses an element and scrolls to it, unfolding the message around a match.
 * @param {HTMLElement} element
 * @param {ScrollLogicalPosition} block
 */
export function focusAndScroll(element, block) {
  if (element.matches("mark")) {
    element.closest(".folded")?.classList.remove("folded");
    element.tabIndex = -1;
  }
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block });
}

/**
 * Switches a reply between its rendered Markdown and the text as it was written.
 * @param {HTMLElement} button
 */
export function toggleRaw(button) {
  const speech = button.closest(".speech");
  if (!(speech instanceof HTMLElement)) return;
  const template = speech.querySelector("template");
  if (template) {
    template.replaceWith(template.content);
    queryAll(".raw", speech).forEach(highlightMatches);
  }
  button.setAttribute("aria-pressed", String(speech.classList.toggle("shows-raw")));
}

/** Scrolls to the match with the most others around it, unless the page was reloaded or revisited. */
export function goToSearchHit() {
  // Markdown hides some text that a search can match, such as the address of a link.
  const rawButton = queryOne(".found:not(:has(mark)) > [data-do=raw]");
  if (rawButton) toggleRaw(rawButton);
  if (rawButton && !queryOne(".found mark")) toggleRaw(rawButton);
  const marks = queryAll(".found mark").filter((mark) => !mark.closest(".preview"));
  /** @param {HTMLElement} mark */
  const nearbyMarkCount = (mark) => mark.parentElement?.querySelectorAll("mark").length ?? 0;
  const found = marks.length
    ? marks.reduce((best, next) => (nearbyMarkCount(next) > nearbyMarkCount(best) ? next : best))
    : queryOne(".found");
  if (found && !location.hash && !isRevisit()) focusAndScroll(found, "center");
}
