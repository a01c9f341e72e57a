// Sets up the page and its buttons. It runs in the head, so that the chosen theme applies from the first paint.
import { queryAll, queryOne, root } from "./dom.js";
import { goToEnd, handleKey } from "./keys.js";
import { changeLabels, enableLabelForms } from "./labels.js";
import { goToSearchHit, highlightMatches, toggleRaw } from "./matches.js";
import { keepPlace } from "./place.js";
import { enableLiveSearch } from "./search.js";
import { loadOnDemand, loadStep, trackCurrentTurn } from "./steps.js";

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
 * The handler for each value of a button's `data-do` attribute.
 * @type {Record<string, (button: HTMLElement) => unknown>}
 */
const actions = {
  keys: () => document.querySelector("dialog")?.showModal(),
  raw: toggleRaw,
  retry: (button) => loadStep(button.closest("[data-lazy]")),
  label: (button) => changeLabels(button.dataset.edit ?? "", button.dataset.value ?? ""),
  fold(button) {
    // Folding a long text would otherwise leave the reader far below it.
    if (button.closest(".foldable")?.classList.toggle("folded")) button.scrollIntoView({ block: "nearest" });
  },
  thinking(button) {
    const isShown = button.getAttribute("aria-pressed") !== "true";
    button.setAttribute("aria-pressed", String(isShown));
    for (const thinking of queryAll(".thinking")) thinking.toggleAttribute("open", isShown);
  },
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

applyTheme();
enableLabelForms();
addEventListener("keydown", handleKey);
addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  if (target instanceof HTMLDialogElement) target.close();
  if (target.closest(".outline a")) queryOne(".outline:popover-open")?.hidePopover();
  const button = target.closest("[data-do]");
  if (button instanceof HTMLElement) actions[button.dataset.do ?? ""]?.(button);
});
addEventListener("DOMContentLoaded", () => {
  const [form, transcript] = [queryOne("form[data-live]"), queryOne("#transcript")];
  if (form instanceof HTMLFormElement) {
    enableLiveSearch(form);
    keepPlace();
  }
  if (!transcript) return;
  loadOnDemand(transcript);
  trackCurrentTurn();
  highlightMatches(transcript);
  goToSearchHit();
  if (location.hash === "#end") goToEnd();
});
