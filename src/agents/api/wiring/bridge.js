import { spawnSync } from "node:child_process";

/** @type {string} */
const DEJA = "{deja}";

/**
 * What deja prints, or nothing if it cannot run: the agent must go on whatever happens.
 * @param {string[]} args
 * @param {unknown[]} input one JSON value to a line
 * @param {{cwd?: string, timeout?: number}} [options]
 * @returns {string}
 */
export function deja(args, input, options) {
  const lines = input.map((value) => JSON.stringify(value) + "\n").join("");
  try {
    const ran = spawnSync(DEJA, args, {
      input: lines,
      encoding: "utf8",
      timeout: 10000,
      windowsHide: true,
      ...options,
    });
    return (ran.stdout ?? "").trim();
  } catch {
    return "";
  }
}

/**
 * The project's digest, once in a session, and the earlier work that bears on this prompt.
 * @param {{session_id: string, cwd: string | undefined, prompt: string}} event
 * @returns {string}
 */
export function recall(event) {
  const digest = deja(["hook-context", "--plain", "--once"], [event]);
  return [digest, deja(["hook-prompt", "--plain"], [event])].filter(Boolean).join("\n");
}
