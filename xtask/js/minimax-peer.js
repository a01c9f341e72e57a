// Stands for MiniMax Code: it renews the sign-in at the mock, under the real proper-lockfile.
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import lockfile from "proper-lockfile";
import { obey } from "./steps.js";

let setting = { folder: "", key: "", account: "" };
let release = async () => {};

/** @param {number} retries */
async function lock(retries) {
  const file = join(setting.folder, "auth.lock");
  writeFileSync(file, "", { flag: "a", mode: 0o600 });
  const waiting = { retries, factor: 1.15, minTimeout: 5, maxTimeout: 250 };
  release = await lockfile.lock(file, { stale: 30_000, retries: waiting });
}

/** @type {(name: string) => any} */
const read = (name) => JSON.parse(readFileSync(join(setting.folder, name), "utf8"));

/** @type {(name: string, value: object) => void} */
function write(name, value) {
  const temporary = join(setting.folder, "peer.tmp");
  writeFileSync(temporary, JSON.stringify(value), { mode: 0o600 });
  renameSync(temporary, join(setting.folder, name));
}

async function renew() {
  const [auth, state] = [read("auth.json"), read("auth-state.json")];
  const record = auth.records[setting.key];
  const body = new URLSearchParams({
    grant_type: "refresh_token",
    refresh_token: record.refreshToken,
    client_id: "mcode-public",
    scope: "agent.default",
    audience: "agent-backend",
  });
  const response = await fetch(`${setting.account}/oauth2/token`, { method: "POST", body });
  const grant = await response.json();
  if (!grant.access_token) throw new Error(JSON.stringify(grant));
  const both = { generation: state.generation + 1, expiresAtMs: Date.now() + grant.expires_in * 1000 };
  Object.assign(record, both, { accessToken: grant.access_token, refreshToken: grant.refresh_token });
  write("auth.json", auth);
  write("auth-state.json", { ...state, ...both });
}

await obey({
  use: (given) => void (setting = given),
  lock: () => lock(120),
  tryLock: () => lock(0).catch((error) => error.code),
  unlock: () => release(),
  renew,
});
process.exit();
