// Runs `deja minimax` commands. Only deja reads the credentials and the settings, never the plugin.

import { spawn } from "node:child_process";
import { existsSync } from "node:fs";

/** Returns whether `deja uninstall` has deleted the plugin, which stays loaded until DSH restarts. */
export const isUninstalled = () => !existsSync(new URL(import.meta.url));

/**
 * Returns a function that runs `<program> minimax <args>` and resolves to its trimmed output.
 * @type {(program: string) => Deja}
 */
export const dejaAt = (program) => (args, input = "") =>
  new Promise((resolve, reject) => {
    // The child is detached and never killed, because an interrupted renewal signs the user out.
    const child = spawn(program, ["minimax", ...args], { detached: true, windowsHide: true });
    let [stdout, stderr] = ["", ""];
    child.stdout.setEncoding("utf8").on("data", (text) => (stdout += text));
    child.stderr.setEncoding("utf8").on("data", (text) => (stderr += text));
    child.on("error", (error) => {
      const message = `cannot run deja (${error.message}); run \`deja install dsh-minimax\` again`;
      reject(Object.assign(new Error(message), { problemCode: "deja_missing" }));
    });
    child.on("close", (code, signal) => {
      if (code === 0) resolve(stdout.trim());
      else reject(new Error(stderr.trim() || `deja ended with ${signal ?? code}`));
    });
    // If deja ends without reading, its exit code says why.
    child.stdin.on("error", () => {}).end(input);
  });
