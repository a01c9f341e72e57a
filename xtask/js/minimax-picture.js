// Photographs the MiniMax panel, signed in to the mock.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { home, launch } from "./harness.js";
import { servePanel } from "./minimax-harness.js";

const [folder = "."] = process.argv.slice(2);
const m3 = { limit: { context: 512_000 }, contextWindowOptions: [1_000_000], attachment: true };
const models = { "MiniMax-M3": m3, "MiniMax-M2.7": {} };
writeFileSync(join(home, ".minimax/config.yaml"), JSON.stringify({ provider: { minimax: { models } } }));

const [browser, server] = await Promise.all([launch(), servePanel()]);
const page = await browser.newPage({ locale: "en-US", viewport: { width: 800, height: 600 }, deviceScaleFactor: 1.5 });
await page.goto(server.address, { waitUntil: "networkidle" });
await page.screenshot({ path: join(folder, "minimax.png"), fullPage: true });

server.stop();
await browser.close();
