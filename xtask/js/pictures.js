// Photographs the terminal's page that xtask has written, and a session in `deja view`.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { home, launch, serve } from "./harness.js";

const [folder = "."] = process.argv.slice(2);
const [browser, server] = await Promise.all([launch(), serve()]);
const page = await browser.newPage({ viewport: { width: 1120, height: 800 }, deviceScaleFactor: 1.5 });

await page.goto(pathToFileURL(join(home, "screen.html")).href);
await page.locator("pre").screenshot({ path: join(folder, "screen.png"), omitBackground: true });

await page.goto(`${server.address}?q=drops+the+cents+`);
await page.goto(`${server.address}${(await page.locator("a.title").first().getAttribute("href"))?.split("&")[0]}`);
await page.locator(".diff .k").first().waitFor();
await page.waitForLoadState("networkidle");
await page.screenshot({ path: join(folder, "view.png") });

server.stop();
await browser.close();
