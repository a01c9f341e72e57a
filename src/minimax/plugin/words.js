// Puts the card's messages, numbers and dates into the page's language, which is English or Chinese.

import { CHINESE, CHINESE_PROBLEMS } from "./chinese.js";
import { ENGLISH, ENGLISH_PROBLEMS } from "./english.js";

/** Returns the locale of the card's text. DSH's own language setting outranks the browser's. */
export function pageLocale() {
  const language = document.documentElement.lang || navigator.language;
  if (language.startsWith("zh")) return "zh-CN";
  // The browser knows better which English, and so in which order a date is written.
  return /^en(-[A-Z]{2})?$/.test(navigator.language) ? navigator.language : "en";
}

const isChinese = () => pageLocale() === "zh-CN";

/** @type {(template: string, values: (string | number | undefined)[]) => string} */
const fillIn = (template, values) => template.replace(/\$(\d)/g, (_, position) => String(values[position - 1] ?? ""));

/**
 * Returns a message with its placeholders filled in.
 * @type {(key: keyof typeof ENGLISH, ...values: (string | number)[]) => string}
 */
export const say = (key, ...values) => fillIn((isChinese() ? CHINESE : ENGLISH)[key], values);

/**
 * Says what went wrong and what to do. A newer deja can send a code that this card does not know.
 * @type {(problem: Problem) => string}
 */
export function explain({ code, file, setting }) {
  const explanations = isChinese() ? CHINESE_PROBLEMS : ENGLISH_PROBLEMS;
  return fillIn(explanations[code] ?? explanations.other, [file, setting]);
}

/** @type {(...sentences: string[]) => string} */
export const joinSentences = (...sentences) => sentences.filter(Boolean).join(isChinese() ? "" : " ");

/** @type {(points: number) => string} */
export const formatPoints = (points) => points.toLocaleString(pageLocale(), { maximumFractionDigits: 2 });

/**
 * Formats a count as `512K` in both languages, as model vendors do.
 * @type {(count: number) => string}
 */
export const formatTokens = (count) => count.toLocaleString("en", { notation: "compact" });

/** @type {(ms: number, format: Intl.DateTimeFormatOptions) => string} */
export const formatTime = (ms, format) => new Date(ms).toLocaleString(pageLocale(), format);
