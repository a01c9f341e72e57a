// Saves changes to a session's name, star and tags.
import { SERVER_STOPPED_MESSAGE, createProblem, queryAll, queryOne } from "./dom.js";

/** The server answers with this status if another session has the name. */
const NAME_TAKEN = 409;

/** Changes are saved one after another, so that the page ends up showing the last. */
let lastLabelChange = Promise.resolve();

/**
 * @param {string} edit
 * @param {string} value
 */
export function changeLabels(edit, value) {
  lastLabelChange = lastLabelChange.then(() => saveLabels(edit, value).catch(() => showLabelProblem(SERVER_STOPPED_MESSAGE)));
}

/**
 * @param {string} edit
 * @param {string} value
 * @returns {Promise<void>}
 */
async function saveLabels(edit, value) {
  const url = `${queryOne("#labels")?.dataset.url}&${new URLSearchParams({ edit, value })}`;
  // Under the page's own policy, a browser may send no origin, and the server requires one.
  const response = await fetch(url, { method: "POST", referrerPolicy: "same-origin" });
  const reply = new DOMParser().parseFromString(await response.text(), "text/html").body;
  const editor = response.ok && reply.querySelector("#labels");
  if (editor) replaceEditor(editor, edit);
  else if (response.status !== NAME_TAKEN) showLabelProblem(`Not saved: ${reply.textContent}`);
  else if (confirm(reply.textContent ?? "")) await saveLabels("take-name", value);
  else showLabelProblem("Not saved: another session has this name.");
}

/**
 * Swaps in the server's new controls. The focus stays, and so does what is being typed in another field.
 * @param {Element} editor
 * @param {string} edit
 */
function replaceEditor(editor, edit) {
  const focused = queryOne("#labels :focus");
  queryOne("#labels")?.replaceWith(editor);
  const successor = focused && queryOne(`#${focused.id || "tag"}`);
  if (focused instanceof HTMLInputElement && successor instanceof HTMLInputElement && !edit.endsWith(focused.id)) {
    successor.value = focused.value;
  }
  successor?.focus({ preventScroll: true });
}

/** @param {string} text */
function showLabelProblem(text) {
  queryOne("#labels > .note")?.replaceWith(createProblem(text));
}

/** Saves a field of the editor when the user presses Enter in it or leaves it. */
export function enableLabelForms() {
  /** @param {Event} event */
  function save(event) {
    const form = event.target instanceof Element && event.target.closest("#labels form");
    if (!(form instanceof HTMLFormElement)) return;
    event.preventDefault();
    const [input] = queryAll("input", form);
    if (!(input instanceof HTMLInputElement)) return;
    // Enter fires both events, and only the first finds something new.
    const isNew = input.value !== (input.dataset.sent ?? input.defaultValue);
    if (!isNew || (input.id === "tag" && !input.value.trim())) return;
    input.dataset.sent = input.value;
    changeLabels(form.dataset.edit ?? "", input.value);
    lastLabelChange.then(() => delete input.dataset.sent);
  }
  addEventListener("submit", save);
  addEventListener("change", save);
}
