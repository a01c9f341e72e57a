// Starts `deja minimax serve` against the mock, behind a gate at which a test can hold or replace any answer.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { deja, env, home } from "./harness.js";

/** @typedef {{status: number, body: string}} GateAnswer */
/** @typedef {(fromMock: () => Promise<GateAnswer>) => GateAnswer | Promise<GateAnswer>} GateRule */

/** @type {Map<string, GateRule>} The rule for each path of MiniMax's services. Other paths go to the mock. */
export const gate = new Map();

const mockUrl = readFileSync(join(home, "mock-url"), "utf8");
const gateServer = createServer(async (request, response) => {
  const { method, url = "" } = request;
  const sent = await buffer(request);
  const { authorization = "", "content-type": type = "" } = request.headers;
  // The mock's server can leave a connection unread while others stay open.
  const headers = { authorization, "content-type": type, connection: "close" };
  const fromMock = async () => {
    const answer = await fetch(mockUrl + url, { method, headers, body: sent.length ? new Uint8Array(sent) : undefined });
    return { status: answer.status, body: await answer.text() };
  };
  const rule = [...gate].find(([path]) => url.includes(path))?.[1];
  const { status, body } = await (rule ? rule(fromMock) : fromMock());
  response.writeHead(status, { connection: "close" }).end(body);
});
await once(gateServer.listen(0, "127.0.0.1").unref(), "listening");

/** @returns {Promise<{ address: string, stop: () => void }>} */
export async function servePanel() {
  const { port } = /** @type {import("node:net").AddressInfo} */ (gateServer.address());
  const services = {
    DEJA_MINIMAX_LLM_URL: `http://127.0.0.1:${port}/mavis/api/v1/llm`,
    DEJA_MINIMAX_CLOUD_URL: `http://127.0.0.1:${port}/minimax-cloud/api/v1`,
    DEJA_MINIMAX_ACCOUNT_URL: `http://127.0.0.1:${port}`,
  };
  const server = spawn(deja, ["minimax", "serve"], { env: { ...env, ...services }, stdio: ["ignore", "pipe", "inherit"] });
  const stop = () => void server.kill();
  process.on("exit", stop);
  for await (const address of createInterface(server.stdout)) return { address, stop };
  throw new Error("`deja minimax serve` printed no address");
}
