// Photographs the terminal's page that xtask has written, and a session and the recap in `deja view`.
import { globSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { home, launch, serve } from "./harness.js";

const [folder = "."] = process.argv.slice(2);
// The recordings mark their thinking for the tests, which would only puzzle a reader.
for (const log of globSync(join(home, ".claude/projects/*/*.jsonl"))) {
  writeFileSync(log, readFileSync(log, "utf8").replace(/THINKING-[A-Z]+ (.)/g, (_, letter) => letter.toUpperCase()));
}

const [browser, server] = await Promise.all([launch(), serve()]);
const page = await browser.newPage({ viewport: { width: 1120, height: 800 }, deviceScaleFactor: 1.5 });

await page.goto(pathToFileURL(join(home, "screen.html")).href);
await page.locator("pre").screenshot({ path: join(folder, "screen.png"), omitBackground: true });

await page.goto(`${server.address}?q=drops+the+cents+`);
await page.goto(`${server.address}${(await page.locator("a.title").first().getAttribute("href"))?.split("&")[0]}`);
await page.locator(".diff .k").first().waitFor();
await page.waitForLoadState("networkidle");
await page.screenshot({ path: join(folder, "view.png") });

await page.goto(server.address);
await page.screenshot({ path: join(folder, "recap.png") });

server.stop();
await browser.close();
