// Updates the results while the user types a query or changes a filter.
import { SERVER_STOPPED_MESSAGE, createProblem, queryAll, queryOne } from "./dom.js";

/** Shows the two ends of a range while "Date range" is chosen. They are not sent otherwise. */
function toggleRange() {
  const isRange = Boolean(queryOne("#period [data-range]:checked"));
  queryOne("#range")?.toggleAttribute("hidden", !isRange);
  for (const input of queryAll("#range input")) input.toggleAttribute("disabled", !isRange);
}

/**
 * Replaces the results whenever the form changes.
 * @param {HTMLFormElement} form
 */
export function enableLiveSearch(form) {
  let isBusy = false;
  let latestUrl = "";
  /** Whether Enter was pressed during a search, so that its first result should open. */
  let shouldOpenFirst = false;

  /** @param {HTMLElement | null} [submitter] */
  async function update(submitter) {
    const fields = [...new FormData(form, submitter)].filter(([, value]) => value);
    latestUrl = `${form.getAttribute("action")}?${new URLSearchParams(fields.map(([name, value]) => [name, String(value)]))}`;
    if (isBusy) return;
    isBusy = true;
    const results = queryOne("#results");
    // After "Show more", the focus moves to the first of the added results.
    const previousCount = submitter ? queryAll(".sessions .title").length : -1;
    results?.setAttribute("aria-busy", "true");
    try {
      // All keystrokes that arrive during one search cause only one more.
      for (let sentUrl = ""; sentUrl !== latestUrl; ) {
        sentUrl = latestUrl;
        const page = new DOMParser().parseFromString(await (await fetch(sentUrl)).text(), "text/html");
        results?.replaceChildren(...(page.querySelector("#results")?.childNodes ?? [createProblem(SERVER_STOPPED_MESSAGE)]));
      }
      history.replaceState(null, "", latestUrl);
    } catch {
      results?.replaceChildren(createProblem(SERVER_STOPPED_MESSAGE));
    }
    results?.removeAttribute("aria-busy");
    isBusy = false;
    queryAll(".sessions .title")[previousCount]?.focus({ preventScroll: true });
    if (shouldOpenFirst) queryOne(".sessions .title")?.click();
    shouldOpenFirst = false;
  }

  form.addEventListener("input", () => {
    toggleRange();
    update();
  });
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
