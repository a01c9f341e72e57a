// Sends the card's requests to deja's routes. Every failure becomes a problem with a code.

/// <reference path="./types.d.ts" />

/** The limit for a request that only reads or writes files. */
const LOCAL_TIMEOUT_MS = 20_000;
/** The limit for a request that calls MiniMax. It outlasts deja's own limits for the lock, a renewal and a call. */
export const MINIMAX_TIMEOUT_MS = 180_000;

/**
 * Fetches JSON from a route, with a POST if there is a body. It never throws.
 * @type {(url: string, options?: {body?: object, timeoutMs?: number, cancel?: AbortSignal}) => Promise<Outcome<any>>}
 */
export async function ask(url, { body, timeoutMs = LOCAL_TIMEOUT_MS, cancel } = {}) {
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), timeoutMs);
  const signal = AbortSignal.any(cancel ? [timeout.signal, cancel] : [timeout.signal]);
  // `keepalive` lets a save arrive even if the tab is closed right after the click.
  const post = { method: "POST", headers: { "content-type": "application/json" }, keepalive: true };
  try {
    const response = await fetch(url, body ? { ...post, body: JSON.stringify(body), signal } : { signal });
    const answer = parseJson(await response.text());
    if (response.ok && answer) return { value: answer };
    return { problem: answer?.problem ?? { code: "other", message: answer?.error ?? `${url}: HTTP ${response.status}` } };
  } catch (error) {
    const timedOut = `${url}: no answer within ${timeoutMs / 1000} s`;
    if (timeout.signal.aborted) return { problem: { code: "timed_out", message: timedOut } };
    return { problem: { code: "disconnected", message: `${url}: ${error}` } };
  } finally {
    clearTimeout(timer);
  }
}

/** @type {(text: string) => any} */
function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
