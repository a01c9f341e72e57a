// Builds and updates the card's elements. Every value is inserted as text, never as markup.

import { explain, joinSentences, say } from "./words.js";

/**
 * Creates an element with properties and children. Falsy children are skipped.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<Properties>} properties
 * @param {(Child | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function createElement(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children.flatMap((child) => child || []));
  return element;
}

/** @type {(className: string, text: string) => HTMLElement} */
export const paragraph = (className, text) => createElement("p", { className }, text);

/**
 * Creates a paragraph in which the text between backticks is code.
 * @type {(className: string, text: string) => HTMLElement}
 */
export function paragraphWithCode(className, text) {
  const parts = text.split("`").map((part, index) => (index % 2 ? createElement("code", {}, part) : part));
  return createElement("p", { className }, ...parts);
}

/** @type {(...children: Child[]) => HTMLElement} */
export const row = (...children) => createElement("div", { className: "row" }, ...children);

/**
 * Shows deja's own description of a problem, folded. It is in English, and often holds a long path.
 * @type {(problem: Problem) => HTMLElement}
 */
export function technicalDetails({ message }) {
  const summary = createElement("summary", {}, say("details"));
  return createElement("details", {}, summary, createElement("p", { lang: "en" }, message));
}

/**
 * Explains a problem. `lead` is a sentence that says which action failed.
 * @type {(problem: Problem, lead?: string) => HTMLElement}
 */
export function problemNotice(problem, lead = "") {
  const explanation = paragraphWithCode("bad", joinSentences(lead, explain(problem)));
  return createElement("div", { className: "problem", role: "alert" }, explanation, technicalDetails(problem));
}

/** @type {WeakMap<Element, string>} The markup of each child as it was built, before the user touched it. */
const markupAsBuilt = new WeakMap();

/**
 * Gives `parent` these children. One that has not changed is kept, so that a poll does not close
 * an open menu or fold the details. The focus stays on the same control.
 * @type {(parent: HTMLElement, children: Child[]) => void}
 */
export function updateChildren(parent, children) {
  const root = /** @type {ShadowRoot} */ (parent.getRootNode());
  const focusedId = root.activeElement?.id;
  const unclaimed = new Set(parent.children);
  const wanted = children.flatMap((child) => {
    if (!child) return [];
    const markup = child.outerHTML;
    const same = [...unclaimed].find((old) => markupAsBuilt.get(old) === markup);
    if (same) unclaimed.delete(same);
    else markupAsBuilt.set(child, markup);
    return same ?? child;
  });
  for (const old of unclaimed) old.remove();
  wanted.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
  if (focusedId && !root.activeElement) root.getElementById(focusedId)?.focus({ preventScroll: true });
}
