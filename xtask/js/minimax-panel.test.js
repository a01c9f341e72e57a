// The MiniMax panel in Chromium. Slow answers are held at the gate, and the page's clock is a fake one.
import assert from "node:assert/strict";
import { chmodSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, afterEach, beforeEach, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { home, launch } from "./harness.js";
import { gate, servePanel } from "./minimax-harness.js";

const [POINTS, CHECKIN, CLAIM, TOKEN] = ["/credit/details", "/signin/status", "/signin/claim", "/oauth2/token"];
const POLL_MS = 30_000;
const config = join(home, ".config/deja/config.toml");
const authFile = join(home, ".minimax/auth/prod/cn/mcode-public/auth.json");

const [browser, server] = await Promise.all([launch(), servePanel()]);
/** The functions that undo what the current test has done. */
const cleanups = [];
const pageErrors = [];

beforeEach(() => {
  mkdirSync(dirname(config), { recursive: true });
  rmSync(config, { force: true });
  writeSettings("");
  rmSync(join(home, ".cache"), { recursive: true, force: true });
});
afterEach(async () => {
  for (const undo of cleanups.splice(0)) await undo();
  gate.clear();
  assert.deepEqual(pageErrors.splice(0), []);
});
after(async () => {
  server.stop();
  await browser.close();
});

const writeSettings = (lines) => writeFileSync(config, `[minimax]\ncache_ms = 0\n${lines}\n`);

/** The requests of the page that wait for an answer which the gate holds. */
const heldParts = new Set();
const isHeld = (request) => [...heldParts].some((part) => request.url().endsWith(part));

/** Opens the panel in a tab of its own. `prepare` runs before the page loads. */
async function open({ prepare, ...options } = {}) {
  const page = await browser.newPage({ locale: "en-US", timezoneId: "UTC", ...options });
  cleanups.push(() => page.close());
  page.setDefaultTimeout(15_000);
  page.on("pageerror", (error) => pageErrors.push(error));
  page.quickRequests = new Set();
  page.on("request", (request) => isHeld(request) || page.quickRequests.add(request));
  for (const end of ["requestfinished", "requestfailed"]) page.on(end, (request) => page.quickRequests.delete(request));
  page.on("framenavigated", () => page.quickRequests.clear());
  await page.clock.install();
  await prepare?.(page);
  await page.goto(server.address);
  return page;
}

/** Moves the page's clock on, once the quick requests have ended, which would otherwise time out. */
async function advance(page, ms) {
  for (let tries = 0; tries === 0 || page.quickRequests.size > 0; tries++) {
    assert.ok(tries < 500, "a request does not end");
    await sleep(30);
  }
  await page.clock.fastForward(ms);
}

const section = (page, heading) => page.locator("section", { has: page.getByRole("heading", { name: heading }) });
const see = (place, text) => place.getByText(text).filter({ visible: true }).first().waitFor();
const button = (place, name) => place.getByRole("button", { name });
const model = (page, name) => page.getByRole("checkbox", { name, exact: true });
const answer = (status, body) => () => ({ status, body: JSON.stringify(body) });

/** Lets the mock answer requests for a path, but holds the answers until `release` is called. */
function hold(path) {
  const [arrived, released] = [Promise.withResolvers(), Promise.withResolvers()];
  const held = { count: 0, arrived: arrived.promise, release: released.resolve };
  gate.set(path, async (fromMock) => {
    held.count++;
    const reply = await fromMock();
    arrived.resolve();
    await released.promise;
    return reply;
  });
  heldParts.add(path === POINTS ? "part=points" : "part=signin");
  cleanups.push(held.release, () => heldParts.clear());
  return held;
}

function expireThreeDaysAgo() {
  const auth = JSON.parse(readFileSync(authFile, "utf8"));
  const expiry = Date.now() - 3 * 24 * 3600_000;
  for (const record of Object.values(auth.records)) record.expiresAtMs = expiry;
  writeFileSync(authFile, JSON.stringify(auth));
  return new Date(expiry);
}

/** Asserts that no English sentence is visible. Names, commands and paths have no three words in a row. */
async function assertChinese(page) {
  const text = (await page.locator("section").allInnerTexts()).join("\n");
  assert.doesNotMatch(text.replace(/deja minimax serve/g, ""), /[a-z]+ [a-z]+ [a-z]+|[AP]M\b/);
}

test("answers that are slower than the poll arrive, and hold up no other section", async () => {
  const [points, checkin] = [hold(POINTS), hold(CHECKIN)];
  const page = await open();
  await see(section(page, "Account"), "Signed in");
  await Promise.all([points.arrived, checkin.arrived]);
  for (const heading of ["Points", "check-in"]) await see(section(page, heading), /Loading|Still waiting/);
  await advance(page, POLL_MS);
  await see(section(page, "Points"), "Still waiting");
  await advance(page, POLL_MS);
  points.release();
  await see(section(page, "Points"), "3,799.7");
  await see(section(page, "check-in"), "Still waiting");
  checkin.release();
  await see(page, "Claim 400 points");
  assert.deepEqual([points.count, checkin.count], [1, 1]);
});

test("every section gives up on a hung server, and has a retry", async () => {
  const sections = { Account: "part=account", Points: "part=points", "check-in": "part=signin", Models: "/models" };
  let hung = "";
  const prepare = async (page) => {
    // A hidden page does not poll, so only the button can retry.
    await page.addInitScript(() => Object.defineProperty(document, "hidden", { value: true }));
    await page.route("**", (route) => {
      if (hung && route.request().url().endsWith(hung)) page.quickRequests.delete(route.request());
      else route.continue();
    });
  };
  const page = await open({ prepare });
  for (const [heading, url] of Object.entries(sections)) {
    await advance(page, 0);
    hung = url;
    await page.reload();
    if (heading !== "Points") await see(page, "3,799.7");
    if (heading !== "check-in") await see(page, "Day 7");
    await see(section(page, heading), /Loading|Still waiting/);
    await advance(page, 200_000);
    await see(section(page, heading), "No answer came in time");
    hung = "";
    await button(section(page, heading), "Retry").click();
    await page.getByRole("alert").waitFor({ state: "detached" });
  }
});

test("a failure of MiniMax stays in its section, keeps the last figure, and can be retried", async () => {
  const page = await open();
  for (const text of ["3,799.7", "Day 7"]) await see(page, text);
  gate.set(POINTS, answer(500, { error: "busy" }));
  await advance(page, POLL_MS);
  const points = section(page, "Points");
  for (const text of ["MiniMax reported an error", "may be out of date", "3,799.7"]) await see(points, text);
  await points.getByText("Technical details").click();
  await see(points, "HTTP 500, busy");
  assert.equal(await page.getByRole("alert").count(), 1);
  gate.clear();
  await button(points, "Retry").click();
  await page.getByRole("alert").waitFor({ state: "detached" });
});

test("an expired sign-in says so with its date, and Try now renews it", async () => {
  gate.set(TOKEN, answer(429, { error: "slow_down" }));
  const expiry = expireThreeDaysAgo();
  const page = await open();
  const account = section(page, "Account");
  await see(account, "Sign-in expired");
  await see(account, `expired on ${expiry.toLocaleDateString("en-US", { dateStyle: "medium", timeZone: "UTC" })}`);
  await button(account, "Try now").waitFor();
  assert.doesNotMatch(await account.innerText(), /Signed in|valid until/);
  gate.clear();
  await button(account, "Try now").click();
  await see(account, "Signed in");
  await see(page, "3,799.7");
});

test("Try now is not offered if MiniMax may have used the refresh token", async () => {
  gate.set(TOKEN, answer(504, {}));
  expireThreeDaysAgo();
  const page = await open();
  await see(page, "may already have used the refresh token");
  await see(page, "mcode login");
  assert.equal(await button(page, "Try now").count(), 0);
});

test("a claim is not undone by an older request, and a second claim says that it added nothing", async () => {
  writeFileSync(config, "[minimax]\ncache_ms = 600000\n");
  const [first, second] = [await open(), await open()];
  for (const page of [first, second]) for (const text of ["3,799.7", "Claim 400 points"]) await see(page, text);

  gate.set(CLAIM, answer(500, {}));
  await button(first, "Claim 400 points").click();
  await see(first, "The claim was not confirmed");
  gate.clear();

  await advance(first, 0);
  rmSync(join(home, ".cache"), { recursive: true, force: true });
  const older = hold(CHECKIN);
  await advance(first, POLL_MS);
  await older.arrived;
  await button(first, "Claim 400 points").click();
  for (const text of ["400 points were added", "Claimed today", "4,199.7"]) await see(first, text);
  older.release();

  await button(second, "Claim 400 points").click();
  await see(second, "had already been claimed");
  assert.doesNotMatch(await section(second, "check-in").innerText(), /400 points were added/);
  await first.reload();
  await see(first, "Claimed today");
});

test("each change is saved at once, and keeps the choices of other tabs and of unlisted models", async () => {
  writeSettings("enabled_model_ids = { retired = false }");
  const [first, second] = [await open(), await open()];
  await model(second, "MiniMax-M3").waitFor();
  await model(first, "MiniMax-M2.7").uncheck();
  await see(first, /^Saved$/);
  await model(second, "MiniMax-M3").uncheck();
  await see(second, "2 of 4 enabled");
  assert.match(readFileSync(config, "utf8"), /retired = false, "MiniMax-M2.7" = false, MiniMax-M3 = false/);
  await first.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  await see(first, "2 of 4 enabled");
});

test("quick changes to one control are saved in order, and keep the focus", async () => {
  const [sent, released] = [[], Promise.withResolvers()];
  const page = await open();
  await page.route("**/__save", async (route) => {
    sent.push(route.request().postDataJSON().value);
    await released.promise;
    await route.continue();
  });
  await model(page, "MiniMax-M3").focus();
  for (let press = 0; press < 3; press++) await page.keyboard.press("Space");
  await see(page, "Saving…");
  assert.ok(sent.length <= 1);
  released.resolve();
  await see(page, /^Saved$/);
  assert.deepEqual(sent, [false, true, false]);
  assert.match(readFileSync(config, "utf8"), /MiniMax-M3 = false/);
});

test("after a failed save, each control shows what the file holds", async () => {
  const page = await open();
  await model(page, "MiniMax-M3").waitFor();
  // This save is written, but its answer is lost.
  await page.route("**/__save", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await model(page, "MiniMax-M2.7").click();
  await see(page, "lost its server");
  await see(page, "3 of 4 enabled");
  chmodSync(config, 0o444);
  await model(page, "MiniMax-M3").click();
  await see(page, "is read-only");
  const shown = await Promise.all(["MiniMax-M3", "MiniMax-M2.7"].map((name) => model(page, name).isChecked()));
  assert.deepEqual(shown, [true, false]);
});

test("in Chinese, the dates, the errors and the sign-in step are Chinese and fit a phone", async () => {
  // DSH sets the page's language, which can differ from the browser's.
  const prepare = (page) =>
    page.route("**/panel", async (route) => {
      const response = await route.fetch();
      await route.fulfill({ response, body: (await response.text()).replace("<html>", '<html lang="zh-CN">') });
    });
  gate.set(CHECKIN, answer(500, { error: "the server is busy" }));
  const page = await open({ prepare, viewport: { width: 390, height: 800 } });
  for (const text of ["2100年1月1日", /有效期至 \d+年/, "MiniMax 返回了错误"]) await see(page, text);
  await assertChinese(page);

  renameSync(authFile, `${authFile}.away`);
  cleanups.push(() => renameSync(`${authFile}.away`, authFile));
  await advance(page, POLL_MS);
  await see(page, "请打开 MiniMax Code 并登录，或运行 mcode login");
  await assertChinese(page);
  assert.doesNotMatch(await section(page, "账号").innerText(), /auth\.json/);
  await page.getByText("技术细节").first().click();
  await see(page, "auth.json");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
});

test("a bad setting is explained once, and the panel recovers when it is corrected", async () => {
  writeSettings("region = 'eu'");
  const [english, chinese] = [await open(), await open({ locale: "zh-CN" })];
  await see(english, "The setting minimax.region has an invalid value. Correct or remove it in ~/.config/deja/config.toml.");
  await see(chinese, "设置 minimax.region 的值无效");
  await assertChinese(chinese);
  await english.getByText("Loading…").first().waitFor({ state: "detached" });
  assert.equal(await english.getByRole("alert").count(), 1);
  writeSettings("");
  await button(english, "Retry").click();
  for (const text of ["Signed in", "Day 7", "4 of 4 enabled"]) await see(english, text);
});
