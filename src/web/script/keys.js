// The keyboard shortcuts.
import { TOP_BAR_HEIGHT, queryAll, queryOne, root } from "./dom.js";
import { focusAndScroll } from "./matches.js";

/** The end of the page counts as reached once it has stayed in place for this many frames. */
const STEADY_FRAMES = 5;
/** Marks that are folded away or switched off. */
const HIDDEN_STOP =
  "details:not([open]) > :not(summary), .no-tools .tool, .shows-raw > .body, .speech:not(.shows-raw) > .raw, [open] > summary .preview";

/**
 * Focuses the next (`by` is 1) or previous (-1) element that matches a selector. It starts from the
 * focused element if that is on the screen, and otherwise from the top of the window.
 * @param {string} selector
 * @param {number} by
 * @param {ScrollLogicalPosition} block
 */
function moveFocus(selector, by, block) {
  const stops = queryAll(selector).filter((stop) => !stop.closest(HIDDEN_STOP));
  // After Back, the focus can be on a snippet, which stands for its session.
  const active = document.activeElement?.closest(".snippet")?.parentElement?.querySelector(".title") ?? document.activeElement;
  const focused = stops.findIndex((stop) => stop === active);
  const top = stops[focused]?.getBoundingClientRect().top ?? -1;
  // The turn is measured first, because measuring inside a distant turn would force its layout.
  /** @param {HTMLElement} stop */
  const isAhead = (stop) =>
    (stop.closest(".block, .turn") ?? stop).getBoundingClientRect().bottom > TOP_BAR_HEIGHT &&
    stop.getBoundingClientRect().top > TOP_BAR_HEIGHT;
  let from = focused;
  if (top < 0 || top >= innerHeight) {
    const ahead = stops.findIndex(isAhead);
    from = (ahead < 0 ? stops.length : ahead) - Number(by > 0);
  }
  const next = stops[from + by];
  if (next) focusAndScroll(next, block);
  else if (by < 0) queryOne("#filters #query")?.focus();
}

/**
 * Goes to the end of a session. Turns off the screen have only an estimated height, so the end moves
 * as they are laid out.
 */
export async function goToEnd() {
  const lastPage = queryOne("#transcript")?.dataset.lastPage;
  if (lastPage) return location.assign(`${lastPage}#end`);
  for (let steadyFrames = 0, height = 0; steadyFrames < STEADY_FRAMES; ) {
    steadyFrames = root.scrollHeight === height ? steadyFrames + 1 : 0;
    height = root.scrollHeight;
    if (!steadyFrames) scrollTo(0, height);
    await new Promise(requestAnimationFrame);
  }
}

/**
 * Implements the keyboard shortcuts that the help dialog lists.
 * @param {KeyboardEvent} event
 */
export function handleKey(event) {
  const { key, target } = event;
  const isEnd = key === "End" || (key === "ArrowDown" && event.metaKey);
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if ((hasModifier && !isEnd) || event.isComposing || !(target instanceof HTMLElement)) return;
  const isTyping = target.matches("#query");
  const isList = !queryOne("#transcript");
  /** @param {number} by */
  const moveByItem = (by) =>
    isList ? moveFocus("main .title[href]", by, "nearest") : moveFocus(".turn > h2 a", by, "start");
  if (isTyping && key === "Escape") target.blur();
  else if (isTyping && key === "ArrowDown") queryOne(".sessions .title")?.focus();
  else if (target.matches("select, input:not([type=checkbox])")) return;
  else if (isEnd && !isList && !event.shiftKey && !target.closest(".outline")) goToEnd();
  else if (key === "s") queryOne("#star")?.click();
  else if (key === "/") document.querySelector("input")?.select();
  else if (key === "j" || (key === "ArrowDown" && isList && target.matches(".title, .snippet"))) moveByItem(1);
  else if (key === "k" || (key === "ArrowUp" && isList && target.matches(".title, .snippet"))) moveByItem(-1);
  else if (key === "n" || key === "N") moveFocus("#transcript mark", key === "n" ? 1 : -1, "center");
  else if (key === "t") queryOne("[data-do=tools]")?.click();
  else if (key === "?") queryOne("[data-do=keys]")?.click();
  else return;
  if (key === "/") queryOne("#query")?.focus();
  event.preventDefault();
}
