// Starts Chromium and `deja view`, for the tests and the pictures. `cargo xtask` sets the variables.
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const deja = process.env.DEJA_PROGRAM ?? "deja";
export const home = process.env.DEJA_SCRATCH_HOME ?? "";
/** All that deja gets, so that it sees no real history. */
export const env = { HOME: home, TZ: "UTC" };

if (!home) throw new Error("run this through `cargo xtask`");

/** The installed browser. Playwright's own builds are never downloaded. */
export function launch() {
  const folders = process.env.PATH?.split(delimiter) ?? [];
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const found = names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
  const executablePath = process.env.CHROMIUM ?? found;
  if (!executablePath) throw new Error("found no Chromium; install it, or set CHROMIUM to its path");
  return chromium.launch({ executablePath });
}

/** @returns {Promise<{ address: string, stop: () => void }>} */
export async function serve() {
  const server = spawn(deja, ["view", "--no-open"], { env, cwd: home, stdio: ["ignore", "pipe", "inherit"] });
  const stop = () => void server.kill();
  process.on("exit", stop);
  for await (const address of createInterface(server.stdout)) return { address, stop };
  throw new Error("`deja view` printed no address");
}
