// The script of every page: live search, loading steps on demand, highlighting and keyboard shortcuts.
// It runs in the head, so that the chosen theme applies from the first paint.
"use strict";

/**
 * Returns the HTML elements that match a selector, as an array.
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {HTMLElement[]}
 */
const queryAll = (selector, within = document) =>
  [...within.querySelectorAll(selector)].filter((element) => element instanceof HTMLElement);

/** @param {string} selector */
const queryOne = (selector) => /** @type {HTMLElement | null} */ (document.querySelector(selector));

const root = document.documentElement;
/** The height of the top bar in pixels. It must match `--bar` in page.css. */
const TOP_BAR_HEIGHT = 52;
const SERVER_STOPPED_MESSAGE = "deja view has stopped. Start it again, and use the address that it prints.";

/**
 * Applies and remembers a theme. Without an argument, it applies the remembered one.
 * @param {string} [theme]
 */
function applyTheme(theme) {
  if (theme) root.dataset.theme = theme;
  try {
    if (theme) localStorage.theme = theme;
    else if (localStorage.theme) root.dataset.theme = localStorage.theme;
  } catch {
    // Some browsers deny local storage to a page that was opened from a file.
  }
}

/**
 * Replaces the results whenever the form changes.
 * @param {HTMLFormElement} form
 */
function enableLiveSearch(form) {
  let isBusy = false;
  let latestQuery = "";
  /** Whether Enter was pressed during a search, so that its first result should open. */
  let shouldOpenFirst = false;

  /** @param {HTMLElement | null} [submitter] */
  async function update(submitter) {
    const fields = [...new FormData(form, submitter)].filter(([, value]) => value);
    latestQuery = `?${new URLSearchParams(fields.map(([name, value]) => [name, String(value)]))}`;
    if (isBusy) return;
    isBusy = true;
    const results = queryOne("#results");
    // After "Show more", the focus moves to the first of the added results.
    const previousCount = submitter ? queryAll(".sessions .title").length : -1;
    results?.setAttribute("aria-busy", "true");
    try {
      // All keystrokes that arrive during one search cause only one more.
      for (let sentQuery = ""; sentQuery !== latestQuery; ) {
        sentQuery = latestQuery;
        const page = new DOMParser().parseFromString(await (await fetch(sentQuery)).text(), "text/html");
        results?.replaceChildren(...(page.querySelector("#results")?.childNodes ?? [SERVER_STOPPED_MESSAGE]));
      }
      history.replaceState(null, "", latestQuery);
    } catch {
      results?.replaceChildren(SERVER_STOPPED_MESSAGE);
    }
    results?.removeAttribute("aria-busy");
    isBusy = false;
    queryAll(".sessions .title")[previousCount]?.focus({ preventScroll: true });
    if (shouldOpenFirst) queryOne(".sessions .title")?.click();
    shouldOpenFirst = false;
  }

  form.addEventListener("input", () => update());
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    update(event.submitter);
  });
  queryOne("#filters #query")?.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (isBusy) shouldOpenFirst = true;
    else queryOne(".sessions .title")?.click();
  });
}

/**
 * Wraps the words that the search matched in <mark> elements.
 * @param {HTMLElement} within
 */
function highlightMatches(within) {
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
    if (!found.length || !node.parentElement?.closest(".body, summary code")) continue;
    for (const { 0: word, index } of found.reverse()) {
      const range = new Range();
      range.setStart(node, index);
      range.setEnd(node, index + word.length);
      range.surroundContents(document.createElement("mark"));
    }
  }
}

/**
 * Fetches a step's output when it is unfolded, and its syntax highlighting when it nears the window.
 * @param {HTMLElement} transcript
 */
function loadOnDemand(transcript) {
  /** @type {HTMLElement[]} The steps to fetch. The latest is taken first, since the user is looking at it. */
  const waiting = [];
  let isBusy = false;

  /**
   * Queues a step that needs its body, and works through the queue one request at a time.
   * @param {Element} step
   */
  async function load(step) {
    if (!(step instanceof HTMLElement) || !step.matches(".speech[data-lazy], [open][data-lazy]")) return;
    delete step.dataset.lazy;
    waiting.push(step);
    if (isBusy) return;
    isBusy = true;
    for (let next; (next = waiting.pop()); ) await fetchBody(next);
    isBusy = false;
  }

  /** @param {HTMLElement} step */
  async function fetchBody(step) {
    const [body] = queryAll(".body", step);
    const [turn, message] = step.id.slice(1).split("-");
    const response = await fetch(`${transcript.dataset.steps}&turn=${turn}&message=${message}`).catch(() => null);
    if (!body) return;
    if (response?.ok) {
      body.innerHTML = await response.text();
      highlightMatches(body);
    } else if (!body.hasChildNodes()) {
      body.textContent = response?.status === 404 ? "This is no longer in the archive." : SERVER_STOPPED_MESSAGE;
    }
  }

  const nearViewport = new IntersectionObserver(
    (entries) => entries.forEach((entry) => entry.isIntersecting && load(entry.target)),
    { rootMargin: "600px" },
  );
  for (const step of queryAll(".speech[data-lazy], [open][data-lazy]")) nearViewport.observe(step);
  // A step that starts unfolded also fires a toggle, so only a step with an empty body is loaded here.
  transcript.addEventListener(
    "toggle",
    ({ target }) => target instanceof Element && !target.querySelector(".body > *") && load(target),
    true,
  );
}

/** Keeps the turn that is being read highlighted and visible in the outline. */
function trackCurrentTurn() {
  const observer = new IntersectionObserver(
    (entries) => {
      const turn = entries.findLast((entry) => entry.isIntersecting)?.target;
      const link = turn && queryOne(`.outline [href="#${turn.id}"]`);
      if (!link?.parentElement) return;
      queryOne(".outline [aria-current]")?.removeAttribute("aria-current");
      link.setAttribute("aria-current", "true");
      link.parentElement.scrollTop = link.offsetTop - link.parentElement.clientHeight / 2;
    },
    { rootMargin: "-90px 0px -80% 0px" },
  );
  for (const turn of queryAll(".turn")) observer.observe(turn);
}

/**
 * Focuses the next (`by` is 1) or previous (-1) element that matches a selector. It starts from the
 * focused element if that is on the screen, and otherwise from the top of the window.
 * @param {string} selector
 * @param {number} by
 * @param {ScrollLogicalPosition} block
 */
function moveFocus(selector, by, block) {
  const stops = queryAll(selector).filter((stop) => !stop.closest(".tool:not([open]) > .body, .no-tools .tool"));
  const focused = stops.findIndex((stop) => stop === document.activeElement);
  const top = stops[focused]?.getBoundingClientRect().top ?? -1;
  // The turn is measured first, because measuring inside a distant turn would force its layout.
  /** @param {HTMLElement} stop */
  const isAhead = (stop) =>
    (stop.closest(".turn") ?? stop).getBoundingClientRect().bottom > TOP_BAR_HEIGHT &&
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
 * Focuses an element and scrolls to it, unfolding the message around a match.
 * @param {HTMLElement} element
 * @param {ScrollLogicalPosition} block
 */
function focusAndScroll(element, block) {
  if (element.matches("mark")) {
    element.closest(".folded")?.classList.remove("folded");
    element.tabIndex = -1;
  }
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block });
}

/**
 * The handler for each value of a button's `data-do` attribute.
 * @type {Record<string, (button: HTMLElement) => unknown>}
 */
const actions = {
  keys: () => document.querySelector("dialog")?.showModal(),
  unfold: (button) => button.closest(".folded")?.classList.remove("folded"),
  tools: (button) => button.setAttribute("aria-pressed", String(root.classList.toggle("no-tools"))),
  theme() {
    const theme = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
    applyTheme(theme === "dark" ? "light" : "dark");
  },
  async copy(button) {
    await navigator.clipboard.writeText(button.dataset.text ?? "");
    button.classList.add("copied");
    setTimeout(() => button.classList.remove("copied"), 1200);
  },
};

/**
 * Implements the keyboard shortcuts that the help dialog lists.
 * @param {KeyboardEvent} event
 */
function handleKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || !(target instanceof HTMLElement)) return;
  const isTyping = target.matches("#query");
  const isList = !queryOne("#transcript");
  /** @param {number} by */
  const moveByItem = (by) =>
    isList ? moveFocus(".sessions [href].title, .projects .title", by, "nearest") : moveFocus(".turn > h2 a", by, "start");
  if (isTyping && key === "Escape") target.blur();
  else if (isTyping && key === "ArrowDown") queryOne(".sessions .title")?.focus();
  else if (isTyping || target.matches("select")) return;
  else if (key === "/") document.querySelector("input")?.select();
  else if (key === "j" || (key === "ArrowDown" && isList && target.matches(".title"))) moveByItem(1);
  else if (key === "k" || (key === "ArrowUp" && isList && target.matches(".title"))) moveByItem(-1);
  else if (key === "n" || key === "N") moveFocus("#transcript mark", key === "n" ? 1 : -1, "center");
  else if (key === "t") queryOne("[data-do=tools]")?.click();
  else if (key === "?") queryOne("[data-do=keys]")?.click();
  else return;
  if (key === "/") queryOne("#query")?.focus();
  event.preventDefault();
}

applyTheme();
addEventListener("keydown", handleKey);
addEventListener("click", ({ target }) => {
  if (target instanceof HTMLDialogElement) target.close();
  const button = target instanceof Element && target.closest("[data-do]");
  if (button instanceof HTMLElement) actions[button.dataset.do ?? ""]?.(button);
});
addEventListener("DOMContentLoaded", () => {
  const [form, transcript] = [queryOne("form[data-live]"), queryOne("#transcript")];
  if (form instanceof HTMLFormElement) enableLiveSearch(form);
  if (!transcript) return;
  loadOnDemand(transcript);
  trackCurrentTurn();
  highlightMatches(transcript);
  // Scroll to the match with the most others around it, unless the page was reloaded or revisited.
  const marks = queryAll(".found mark");
  /** @param {HTMLElement} mark */
  const nearbyMarkCount = (mark) => mark.parentElement?.querySelectorAll("mark").length ?? 0;
  const found = marks.length
    ? marks.reduce((best, next) => (nearbyMarkCount(next) > nearbyMarkCount(best) ? next : best))
    : queryOne(".found");
  const isRevisit = performance.getEntriesByType("navigation").some((entry) => "type" in entry && entry.type !== "navigate");
  if (found && !location.hash && !isRevisit) focusAndScroll(found, "center");
});
