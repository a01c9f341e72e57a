// `deja view` in Chromium, on the bundled recordings and on made-up sessions.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { deja, env, home, launch, serve } from "./harness.js";

/** Writes a Claude Code session. A message is a prompt's text, or a role and its content. */
function write(id, fields, messages) {
  const records = messages.map((message, at) => {
    const [role, content] = typeof message === "string" ? ["user", message] : message;
    const timestamp = new Date(Date.UTC(2025, 2, 1, 9, 0, at)).toISOString();
    const chain = { uuid: `${id}-${at}`, parentUuid: at ? `${id}-${at - 1}` : null };
    return JSON.stringify({ type: role, sessionId: id, timestamp, ...chain, ...fields, message: { role, content } });
  });
  const folder = join(home, ".claude/projects/made-up");
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, `${id}.jsonl`), `${records.join("\n")}\n`);
}

const reply = (text) => ["assistant", [{ type: "text", text }]];
let calls = 0;
const tool = (name, input, content) => [
  ["assistant", [{ type: "tool_use", id: `call${++calls}`, name, input }]],
  ["user", [{ type: "tool_result", tool_use_id: `call${calls}`, content }]],
];

// Stands for the outside world: nothing may reach it.
const reached = [];
const bait = createServer((request, response) => response.end(void reached.push(request.url)));
await once(bait.listen(0, "127.0.0.1"), "listening");
const out = `http://127.0.0.1:${bait.address().port}`;

const markup = `"'></title></pre></code></details><script>pwned=1</script><img src="${out}/img" onerror="pwned=2">`;
write("hostile-1", { cwd: `/work/<img src=x onerror=pwned=3>`, gitBranch: markup }, [
  `payload ${markup}`,
  reply(`<script src="${out}/js"></script>\n\n<style>body{background:url(${out}/css)}</style>\n\n<iframe src="${out}/frame"></iframe>`),
  reply(`<meta http-equiv="refresh" content="0;url=${out}/go"><link rel="prefetch" href="${out}/link"><svg onload="pwned=4">`),
  reply(`![a cat](${out}/cat.png) [run](javascript:pwned=5) [data](data:text/html,x) [in](projects) [site](${out}/site) &#x202e;`),
  reply(`\`\`\`html"><img src=${out}/info>\n${markup}\n\`\`\`\n\n\`\`\`html\n${markup}\n\`\`\`\n\n| ${markup} |\n|:-:|\n| b |`),
  ...tool(markup, { [markup]: markup }, markup),
  ...tool("Read", { file_path: `${markup}.html` }, `     1→${markup}`),
  ...tool("Edit", { file_path: `${markup}.html`, old_string: markup, new_string: `${markup}!` }, "ok"),
  ...tool("Bash", { command: markup }, `\x1b]0;title\x07${markup}`),
]);

const turn = (number) => [
  `Migrate table ${number}`,
  ...tool("Bash", { command: `migrate ${number}` }, number === 1400 ? "deadlock on the aardvark index" : `moved ${number}`),
  reply(`Table ${number} is done.`),
];
write("long-1", { cwd: "/work/warehouse" }, Array.from({ length: 1500 }, (_, at) => turn(at + 1)).flat());

const deepPath = "packages/storefront/src/components/checkout/summary/OrderSummaryTotals.tsx";
const typed = "pkg/__init__.py gives 2*3*4\n- old\n+ new\n\n[error]: connection_refused\n    indented";
write("exact-1", { cwd: "/work/storefront" }, [
  typed,
  ["assistant", [{ type: "thinking", thinking: "Perhaps the port is closed.", signature: "c2ln" }]],
  ...tool("Edit", { file_path: `/work/storefront/${deepPath}`, old_string: "a", new_string: "b" }, "ok"),
  ...tool("Read", { file_path: `/work/storefront/${deepPath}` }, "b"),
  reply("See **the** [manual](https://example.test/quokka)."),
  `Here is the log:\n${"a line of the log\n".repeat(80)}`,
  reply("Thanks."),
]);

const step = (number) => [reply(`Step ${number}.\n\nIt has\n\nthree paragraphs.`), ...tool("Bash", { command: `run ${number}` }, "ok")];
write("giant-1", { cwd: "/work/giant" }, ["Run it all", ...Array.from({ length: 2800 }, (_, at) => step(at + 1)).flat(), reply("All done.")]);
for (let number = 1; number <= 25; number++) write(`many-${number}`, { cwd: "/work/many" }, [`Feed wombat ${number}`, reply("Fed.")]);

const [browser, server] = await Promise.all([launch(), serve()]);
after(async () => {
  await browser.close();
  server.stop();
  bait.close();
});

/** Runs a test in a fresh page, which must log no error and ask nothing of another origin. */
function inPage(name, body, options = {}) {
  test(name, async () => {
    const context = await browser.newContext({ baseURL: server.address, ...options });
    const page = await context.newPage();
    const problems = [];
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
    page.on("request", (request) => [server.address, "file:"].some((own) => request.url().startsWith(own)) || problems.push(request.url()));
    page.setDefaultTimeout(Number(process.env.DEJA_TEST_TIMEOUT_MS ?? 30_000));
    try {
      await body(page, problems);
    } finally {
      await context.close();
    }
    assert.deepEqual(problems, []);
  });
}

const titles = (page) => page.locator("#results:not([aria-busy]) a.title").allTextContents();
const settled = (page, address) => page.waitForURL((url) => url.search === address);
// Autofocus comes with the first frame, which can be after the load.
const focused = (page) => page.locator("input:focus").waitFor();
const heading = (page, text) => page.locator(".about h1", { hasText: text }).waitFor();
const inSight = (page, selector) =>
  page.waitForFunction((selector) => {
    const box = document.querySelector(selector)?.getBoundingClientRect();
    return box?.height && box.top >= 0 && box.top < innerHeight;
  }, selector);

inPage("search as one types, narrow, open at the match and go back", async (page) => {
  await page.goto("./");
  await page.getByRole("heading", { name: "Recap" }).waitFor();
  await page.getByRole("link", { name: "Sessions", exact: true }).click();
  await focused(page);
  await page.keyboard.type("round");
  await settled(page, "?q=round");
  assert.ok((await titles(page)).includes("Rounding and pool leaks"));
  await page.getByLabel("agent", { exact: true }).selectOption("claude");
  await settled(page, "?q=round&agent=claude");
  assert.ok(!(await titles(page)).includes("Rounding and pool leaks"));
  await page.getByRole("searchbox").fill("cents");
  await page.keyboard.press("Enter");
  await heading(page, "The cart total drops the cents.");
  assert.equal(await page.locator(".found mark").first().textContent(), "cents");
  await page.goBack();
  assert.equal(await page.getByRole("searchbox").inputValue(), "cents");
});

inPage("an edit is a coloured diff, and output is folded until asked for", async (page) => {
  await page.goto("session?id=e4347c85");
  await page.locator(".diff ins .k", { hasText: "return" }).waitFor();
  assert.match(await page.locator(".diff del").first().textContent(), /int\(sum\(prices\)\)/);
  const read = page.locator(".tool", { hasText: "Read" }).first();
  assert.equal(await read.locator("pre").count(), 0);
  await read.locator("summary").press("Enter");
  await read.locator("pre .k", { hasText: "def" }).waitFor();
  await page.keyboard.press("t");
  await read.waitFor({ state: "hidden" });
});

inPage("links lead to sub-agents, forks, parents and projects", async (page) => {
  await page.goto("session?id=48eab927");
  await page.locator(".started a").first().click();
  await heading(page, "Search the tree for callers");
  await page.getByRole("link", { name: /^parent/ }).click();
  await heading(page, "Find out who calls total.");
  await page.goto("session?id=4d1da340");
  await page.getByRole("link", { name: /^fork/ }).click();
  await heading(page, "Fork: Should sessions live in Redis?");
  assert.equal(await page.locator("#turn-1 .badge").textContent(), "inherited");
  await page.getByRole("link", { name: "Projects" }).click();
  await page.getByRole("link", { name: "warehouse" }).click();
  await page.waitForURL(/project=/);
  assert.deepEqual(await titles(page), ["Migrate table 1"]);
});

inPage("a session of 6,000 messages opens at a turn or at a match, and goes on in pages", async (page) => {
  await page.goto("session?id=long-1#turn-900");
  await inSight(page, "#turn-900");
  await page.locator('.outline [aria-current][href="#turn-900"]').waitFor();
  await page.locator("a.more", { hasText: "Later messages" }).click();
  await page.locator("#turn-1500").waitFor({ state: "attached" });
  await page.goto("./?q=aardvark");
  await page.locator(".snippet").first().click();
  await inSight(page, "#turn-1400 .output mark");
});

inPage("the keyboard alone is enough", async (page) => {
  await page.goto("./?q=redis+");
  await focused(page);
  for (const key of ["ArrowDown", "j", "k", "Enter"]) await page.keyboard.press(key);
  await heading(page, "Should sessions live in Redis?");
  await page.goto("session?id=long-1");
  for (const key of ["j", "j", "j", "k", "Enter"]) await page.keyboard.press(key);
  await page.waitForURL(/#turn-2$/);
  await page.keyboard.press("?");
  await page.getByRole("dialog").waitFor();
  for (const key of ["Escape", "/"]) await page.keyboard.press(key);
  await page.keyboard.type("receipts\n");
  await settled(page, "?q=receipts");
});

inPage(
  "the theme follows the system until it is chosen",
  async (page) => {
    const isDark = () => page.evaluate(() => parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 128);
    await page.goto("./");
    assert.equal(await isDark(), true);
    await page.getByRole("button", { name: "Light or dark" }).click();
    await page.goto("projects");
    assert.equal(await isDark(), false);
  },
  { colorScheme: "dark" },
);

inPage("the statistics narrow, and a day leads to its sessions", async (page) => {
  await page.goto("stats");
  await page.getByLabel("project").selectOption({ label: "warehouse" });
  await page.getByText("6,000 messages", { exact: true }).waitFor();
  await page.locator(".calendar a").click();
  await page.waitForURL(/2025-03-01/);
  assert.deepEqual(await titles(page), ["Migrate table 1"]);
});

inPage("a prompt is shown as typed, and a reply's raw text is a click away", async (page) => {
  await page.goto("session?id=exact-1");
  assert.equal(await page.locator(".user .body").first().innerText(), typed);
  const answer = page.locator(".assistant").first();
  await answer.getByRole("button", { name: "Raw" }).click();
  assert.match(await answer.innerText(), /See \*\*the\*\* \[manual\]/);
  await page.goto("./?q=quokka+");
  await page.locator(".snippet").click();
  await inSight(page, ".raw mark");
});

inPage("thinking is folded until asked for", async (page) => {
  await page.goto("session?id=exact-1");
  const thought = page.locator(".thinking .verbatim");
  assert.equal(await thought.isVisible(), false);
  await page.getByRole("button", { name: "Show thinking" }).click();
  assert.equal(await thought.innerText(), "Perhaps the port is closed.");
});

inPage("Back returns to the same place in the results, with the focus on the hit", async (page) => {
  await page.goto("./?q=");
  await page.getByRole("searchbox").fill("wombat ");
  await settled(page, "?q=wombat+");
  const hit = page.locator("a.title").nth(20);
  await hit.scrollIntoViewIfNeeded();
  const [scroll, title] = [await page.evaluate(() => scrollY), await hit.textContent()];
  await hit.click();
  await heading(page, title);
  await page.goBack();
  await page.locator("a.title:focus", { hasText: title }).waitFor();
  assert.ok(scroll > 0);
  assert.equal(await page.evaluate(() => scrollY), scroll);
});

inPage("a period is a preset or a range, and never a mix of the two", async (page) => {
  await page.goto("./?since=2025-03-01&until=2025-03-01");
  await page.locator("select[name=since]").selectOption("30d");
  await settled(page, "?since=30d");
  await page.getByLabel("period").selectOption({ label: "Date range" });
  await page.getByLabel("From").fill("2025-03-02");
  await page.getByRole("alert").filter({ hasText: "ends before it starts" }).waitFor();
  await page.getByLabel("From").fill("2025-02-01");
  await settled(page, "?since=2025-02-01&until=2025-03-01");
  assert.ok((await titles(page)).includes("Migrate table 1"));
});

inPage(
  "on a phone, paths and models can be read, and the outline opens",
  async (page) => {
    const cutOff = (selector) =>
      page.locator(selector).evaluateAll((all) => all.filter((one) => one.scrollWidth > one.clientWidth).map((one) => one.textContent));
    for (const address of ["stats", "session?id=exact-1", "./", "./?q=wombat", "projects"]) {
      await page.goto(address);
      assert.deepEqual(await cutOff("html, td:first-child, .tool summary code"), [], address);
    }
    await page.goto("session?id=exact-1");
    await page.getByRole("button", { name: "Outline" }).click();
    await page.getByRole("link", { name: "Here is the log" }).click();
    await page.locator(".outline").waitFor({ state: "hidden" });
    await inSight(page, "#turn-2");
  },
  { viewport: { width: 390, height: 700 } },
);

inPage("a step that failed to load is fetched again", async (page, problems) => {
  await page.goto("session?id=exact-1");
  const read = page.locator(".tool", { hasText: "Read" });
  await page.route(/step\?/, (route) => route.abort());
  await read.locator("summary").click();
  await read.getByText("has stopped").waitFor();
  await page.unroute(/step\?/);
  await read.locator("summary").click();
  await page.evaluate(() => new Promise((resolve) => setTimeout(resolve)));
  await read.locator("summary").click();
  await read.locator("pre").waitFor();
  // The browser has logged the request that failed.
  problems.splice(0, Infinity, ...problems.filter((problem) => !problem.includes("ERR_FAILED")));
});

inPage("a long prompt unfolds and folds again", async (page) => {
  await page.goto("session?id=exact-1");
  const height = async () => (await page.locator("#turn-2 .user").boundingBox()).height;
  const folded = await height();
  await page.getByRole("button", { name: "Show all" }).click();
  assert.ok((await height()) > folded);
  await page.getByRole("button", { name: "Show less" }).click();
  assert.equal(await height(), folded);
});

inPage("End goes to the last message", async (page) => {
  await page.goto("session?id=long-1&turn=1400");
  await page.keyboard.press("End");
  await inSight(page, "#turn-1500 .assistant");
  await page.goto("session?id=giant-1");
  await page.keyboard.press("End");
  await inSight(page, "#m1-8402");
});

inPage("in a turn of 8,400 messages, only what is near the window is laid out", async (page) => {
  await page.goto("session?id=giant-1");
  await inSight(page, "#m1-2");
  const laidOut = await page.locator(".speech").evaluateAll((all) => all.filter((one) => one.checkVisibility({ contentVisibilityAuto: true })).length);
  assert.ok(laidOut < 200, `${laidOut} replies are laid out`);
});

inPage("a session is starred, named and tagged, and then found by its tag", async (page) => {
  await page.goto("session?id=many-1");
  await page.keyboard.press("s");
  await page.locator("#star[aria-pressed=true]").waitFor();
  await page.getByLabel("Name").fill("<b>supper");
  await page.getByLabel("New tag").fill("zoo");
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "#zoo" }).click();
  await settled(page, "?tag=zoo");
  assert.deepEqual(await page.locator(".sessions :is(.star, .badge)").allTextContents(), ["★", "<b>supper", "#zoo"]);
});

async function assertInert(page) {
  await page.locator(".tool").evaluateAll((tools) => tools.forEach((tool) => (tool.open = true)));
  await page.waitForFunction(() => !document.querySelector("[data-lazy], .tool .body:empty"));
  await page.waitForLoadState("networkidle");
  assert.match(await page.locator("main").innerText(), /<script>pwned=1<\/script>|onerror=pwned=3/);
  assert.doesNotMatch(await page.locator("main").textContent(), /[\x07\x1b\u202e]/);
  assert.equal(await page.locator("body :is(script, style, img, iframe, link, meta, [onload], [onerror])").count(), 0);
  assert.equal(await page.evaluate(() => globalThis.pwned), undefined);
  assert.deepEqual(reached, []);
}

// The second run shows that the escaping holds by itself, without the policy behind it.
for (const bypassCSP of [false, true]) {
  inPage(
    `a transcript full of markup and script stays text${bypassCSP ? ", even with no policy" : ""}`,
    async (page) => {
      for (const address of ["./?q=payload+pwned+", "recap?until=2025-03-01", "projects", "stats", "session?id=hostile-1&turn=1&mark=%3Cimg+(+pwned"]) {
        await page.goto(address);
        await assertInert(page);
      }
      const links = await page.locator("#transcript .body a").evaluateAll((links) => links.map((link) => link.href));
      assert.deepEqual(links, [`${out}/cat.png`, `${out}/site`]);
    },
    { bypassCSP },
  );
}

inPage("a written page works with no server, and is as inert", async (page) => {
  const written = (id) => {
    execFileSync(deja, ["view", "--out", `${id}.html`, id], { env, cwd: home, stdio: "ignore" });
    return pathToFileURL(join(home, `${id}.html`)).href;
  };
  await page.goto(written("hostile-1"));
  await assertInert(page);
  await page.goto(written("e4347c85"));
  await page.locator(".tool summary").first().click();
  await page.locator(".tool[open] pre .k", { hasText: "def" }).waitFor();
  await page.getByRole("button", { name: "Hide tools" }).click();
  await page.locator(".tool").first().waitFor({ state: "hidden" });
});
