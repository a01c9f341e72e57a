// What the pages add to their HTML: live search, details on demand, marks and keys.
// It runs in the head, so that a chosen theme holds from the first paint.
"use strict";

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {HTMLElement[]}
 */
const all = (selector, within = document) => [...within.querySelectorAll(selector)].filter((e) => e instanceof HTMLElement);

/** @param {string} selector */
const one = (selector) => /** @type {HTMLElement | null} */ (document.querySelector(selector));

const root = document.documentElement;
/** The height of the top bar, which hides what is under it. */
const BAR = 52;
const STOPPED = "deja view has stopped. Start it again, and use the address that it prints.";

/** @param {string} [theme] */
function useTheme(theme) {
  if (theme) root.dataset.theme = theme;
  try {
    if (theme) localStorage.theme = theme;
    else if (localStorage.theme) root.dataset.theme = localStorage.theme;
  } catch {
    // Some browsers give a file no storage.
  }
}

/**
 * Replaces the results whenever the form changes.
 * @param {HTMLFormElement} form
 */
function searchLive(form) {
  let isBusy = false;
  let wanted = "";
  let opensFirst = false;

  /** @param {HTMLElement | null} [submitter] */
  async function update(submitter) {
    const fields = [...new FormData(form, submitter)].filter(([, value]) => value);
    wanted = `?${new URLSearchParams(fields.map(([name, value]) => [name, String(value)]))}`;
    if (isBusy) return;
    isBusy = true;
    const results = one("#results");
    const kept = submitter ? all(".sessions .title").length : -1;
    results?.setAttribute("aria-busy", "true");
    try {
      // Keystrokes that come during one search share the next.
      for (let asked = ""; asked !== wanted; ) {
        asked = wanted;
        const page = new DOMParser().parseFromString(await (await fetch(asked)).text(), "text/html");
        results?.replaceChildren(...(page.querySelector("#results")?.childNodes ?? [STOPPED]));
      }
      history.replaceState(null, "", wanted);
    } catch {
      results?.replaceChildren(STOPPED);
    }
    results?.removeAttribute("aria-busy");
    isBusy = false;
    all(".sessions .title")[kept]?.focus({ preventScroll: true });
    if (opensFirst) one(".sessions .title")?.click();
    opensFirst = false;
  }

  form.addEventListener("input", () => update());
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    update(event.submitter);
  });
  one("#filters #query")?.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (isBusy) opensFirst = true;
    else one(".sessions .title")?.click();
  });
}

/**
 * Marks the words that a search matched.
 * @param {HTMLElement} within
 */
function mark(within) {
  const words = one("#transcript")?.dataset.mark?.split(" ").filter(Boolean).sort().reverse();
  if (!words?.length) return;
  const pattern = new RegExp(words.map((word) => word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")).join("|"), "gi");
  const walker = document.createTreeWalker(within, NodeFilter.SHOW_TEXT);
  /** @type {Node[]} */
  const nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  for (const node of nodes) {
    const text = node.textContent ?? "";
    const found = [...text.matchAll(pattern)].filter(({ index }) => !/^[A-Za-z][a-z]/.test(index ? text.slice(index - 1, index + 1) : ""));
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
 * Fetches a step's output when it is unfolded, and its colours when it nears the window.
 * @param {HTMLElement} transcript
 */
function loadOnDemand(transcript) {
  /** @type {HTMLElement[]} The latest comes first, since that is where the reader is now. */
  const waiting = [];
  let isBusy = false;

  /** @param {Element} step */
  async function load(step) {
    if (!(step instanceof HTMLElement) || !step.matches(".speech[data-lazy], [open][data-lazy]")) return;
    delete step.dataset.lazy;
    waiting.push(step);
    if (isBusy) return;
    isBusy = true;
    for (let next; (next = waiting.pop()); ) await fill(next);
    isBusy = false;
  }

  /** @param {HTMLElement} step */
  async function fill(step) {
    const [body] = all(".body", step);
    const [turn, message] = step.id.slice(1).split("-");
    const response = await fetch(`${transcript.dataset.steps}&turn=${turn}&message=${message}`).catch(() => null);
    if (!body) return;
    if (response?.ok) {
      body.innerHTML = await response.text();
      mark(body);
    } else if (!body.hasChildNodes()) {
      body.textContent = response?.status === 404 ? "This is no longer in the archive." : STOPPED;
    }
  }

  const near = new IntersectionObserver(
    (entries) => entries.forEach((entry) => entry.isIntersecting && load(entry.target)),
    { rootMargin: "600px" },
  );
  for (const step of all(".speech[data-lazy], [open][data-lazy]")) near.observe(step);
  // A step that starts unfolded also fires a toggle, so that is no sign of interest.
  transcript.addEventListener(
    "toggle",
    ({ target }) => target instanceof Element && !target.querySelector(".body > *") && load(target),
    true,
  );
}

/** Shows in the outline which turn is being read. */
function followTurns() {
  const reading = new IntersectionObserver(
    (entries) => {
      const turn = entries.findLast((entry) => entry.isIntersecting)?.target;
      const link = turn && one(`.outline [href="#${turn.id}"]`);
      if (!link?.parentElement) return;
      one(".outline [aria-current]")?.removeAttribute("aria-current");
      link.setAttribute("aria-current", "true");
      link.parentElement.scrollTop = link.offsetTop - link.parentElement.clientHeight / 2;
    },
    { rootMargin: "-90px 0px -80% 0px" },
  );
  for (const turn of all(".turn")) reading.observe(turn);
}

/**
 * Moves to the next or the previous of some elements: from the focus, or else from the window's top.
 * @param {string} selector
 * @param {number} by
 * @param {ScrollLogicalPosition} block
 */
function move(selector, by, block) {
  const stops = all(selector).filter((stop) => !stop.closest(".tool:not([open]) > .body, .no-tools .tool"));
  const focused = stops.findIndex((stop) => stop === document.activeElement);
  const top = stops[focused]?.getBoundingClientRect().top ?? -1;
  // To measure what is inside a distant turn, the browser would have to lay that turn out.
  /** @param {HTMLElement} stop */
  const isAhead = (stop) =>
    (stop.closest(".turn") ?? stop).getBoundingClientRect().bottom > BAR && stop.getBoundingClientRect().top > BAR;
  let from = focused;
  if (top < 0 || top >= innerHeight) {
    const ahead = stops.findIndex(isAhead);
    from = (ahead < 0 ? stops.length : ahead) - Number(by > 0);
  }
  const next = stops[from + by];
  if (next) show(next, block);
  else if (by < 0) one("#filters #query")?.focus();
}

/**
 * @param {HTMLElement} element
 * @param {ScrollLogicalPosition} block
 */
function show(element, block) {
  if (element.matches("mark")) {
    element.closest(".folded")?.classList.remove("folded");
    element.tabIndex = -1;
  }
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block });
}

/** @type {Record<string, (button: HTMLElement) => unknown>} */
const actions = {
  keys: () => document.querySelector("dialog")?.showModal(),
  unfold: (button) => button.closest(".folded")?.classList.remove("folded"),
  tools: (button) => button.setAttribute("aria-pressed", String(root.classList.toggle("no-tools"))),
  theme() {
    const theme = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
    useTheme(theme === "dark" ? "light" : "dark");
  },
  async copy(button) {
    await navigator.clipboard.writeText(button.dataset.text ?? "");
    button.classList.add("copied");
    setTimeout(() => button.classList.remove("copied"), 1200);
  },
};

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || !(target instanceof HTMLElement)) return;
  const isTyping = target.matches("#query");
  const isList = !one("#transcript");
  /** @param {number} by */
  const step = (by) => (isList ? move(".sessions [href].title, .projects .title", by, "nearest") : move(".turn > h2 a", by, "start"));
  if (isTyping && key === "Escape") target.blur();
  else if (isTyping && key === "ArrowDown") one(".sessions .title")?.focus();
  else if (isTyping || target.matches("select")) return;
  else if (key === "/") document.querySelector("input")?.select();
  else if (key === "j" || (key === "ArrowDown" && isList && target.matches(".title"))) step(1);
  else if (key === "k" || (key === "ArrowUp" && isList && target.matches(".title"))) step(-1);
  else if (key === "n" || key === "N") move("#transcript mark", key === "n" ? 1 : -1, "center");
  else if (key === "t") one("[data-do=tools]")?.click();
  else if (key === "?") one("[data-do=keys]")?.click();
  else return;
  if (key === "/") one("#query")?.focus();
  event.preventDefault();
}

useTheme();
addEventListener("keydown", onKey);
addEventListener("click", ({ target }) => {
  if (target instanceof HTMLDialogElement) target.close();
  const button = target instanceof Element && target.closest("[data-do]");
  if (button instanceof HTMLElement) actions[button.dataset.do ?? ""]?.(button);
});
addEventListener("DOMContentLoaded", () => {
  const [form, transcript] = [one("form[data-live]"), one("#transcript")];
  if (form instanceof HTMLFormElement) searchLive(form);
  if (!transcript) return;
  loadOnDemand(transcript);
  followTurns();
  mark(transcript);
  const marks = all(".found mark");
  /** @param {HTMLElement} mark */
  const company = (mark) => mark.parentElement?.querySelectorAll("mark").length ?? 0;
  const found = marks.length ? marks.reduce((best, next) => (company(next) > company(best) ? next : best)) : one(".found");
  const isReturn = performance.getEntriesByType("navigation").some((entry) => "type" in entry && entry.type !== "navigate");
  if (found && !location.hash && !isReturn) show(found, "center");
});
