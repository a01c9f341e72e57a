// Mounts deja's routes on DSH's web server. deja checks each request and answers it.

import { readFile } from "node:fs/promises";
import { isUninstalled } from "./deja.js";

/** @import { IncomingMessage, ServerResponse } from "node:http" */

// The page fetches this fixed path to learn the others, which the settings can change.
const ROUTE_LIST_PATH = "/plugins/deja-minimax/routes";
const MAX_BODY_BYTES = 64 << 10;
// deja needs only these headers, to check where a request comes from and whether it wants a page.
const FORWARDED_HEADERS = ["host", "origin", "sec-fetch-site", "accept"];

// DSH 0.1 reads the card's script from disk for every page load, and shows nothing but an error if it
// is gone. The plugin therefore serves it, and after an uninstall serves a script that does nothing.
const CARD_SCRIPT_PATH = "/plugins/deja-minimax/client.js";
const EMPTY_CARD_SCRIPT = `window.__ModuleLoader__.load({ id: "deja-minimax", factory: () => ({ apply() {} }) });`;

/**
 * Returns a function that mounts the routes at the given paths, in place of the earlier ones.
 * @type {(ctx: Host, deja: Deja, sync: () => Promise<Routes>) => (routes: Routes) => void}
 */
export function mountRoutes(ctx, deja, sync) {
  /** @type {Map<string, () => void>} The function that unmounts each mounted path. */
  const mounted = new Map();

  /** @type {(path: string, answer: (request: IncomingMessage) => Promise<Answer>) => () => void} */
  function mount(path, answer) {
    /** @type {(request: IncomingMessage, response: ServerResponse) => Promise<void>} */
    async function handler(request, response) {
      // Releases of DSH that have a login do not apply it to the routes of plugins.
      const refusal = ctx.get("connection")?.requestRejection?.(request);
      const { status, headers, body } = refusal
        ? failure(refusal, "request_refused", "DSH refuses this request")
        : await answer(request).catch((error) => failure(500, error.problemCode ?? "other", error.message));
      response.writeHead(status, headers).end(body);
    }
    return ctx.effect(() => ctx.webServer.register({ kind: "exact", path, handler }));
  }

  /**
   * Passes a request to `deja minimax request`, and returns its answer.
   * @type {(request: IncomingMessage) => Promise<Answer>}
   */
  async function forward(request) {
    const { method, url, socket } = request;
    const headers = Object.fromEntries(FORWARDED_HEADERS.map((name) => [name, request.headers[name]]));
    const forwarded = { method, url, headers, peer: socket.remoteAddress?.split("%")[0], body: await readBody(request) };
    const answer = JSON.parse(await deja(["request"], JSON.stringify(forwarded)));
    // Syncing first puts a saved choice in the model picker before the page reports it as saved.
    // If that fails the choice is saved all the same, and the next sync offers it.
    if (method === "POST" && answer.status === 200) await sync().catch(() => {});
    return answer;
  }

  mount(ROUTE_LIST_PATH, async () => jsonAnswer(200, await sync()));
  mount(CARD_SCRIPT_PATH, cardScript);
  return (routes) => {
    const paths = Object.values(routes);
    for (const [path, unmount] of mounted) {
      if (!paths.includes(path) && mounted.delete(path)) unmount();
    }
    for (const path of paths) {
      if (!mounted.has(path)) mounted.set(path, mount(path, forward));
    }
  };
}

/** @type {(status: number, value: object) => Answer} */
const jsonAnswer = (status, value) => ({
  status,
  headers: { "content-type": "application/json", "cache-control": "no-store" },
  body: JSON.stringify(value),
});

/** @type {(status: number, code: Problem["code"], message: string) => Answer} */
const failure = (status, code, message) => jsonAnswer(status, { ok: false, error: message, problem: { code, message } });

/** @type {() => Promise<Answer>} */
const cardScript = async () => ({
  status: 200,
  headers: { "content-type": "text/javascript; charset=utf-8", "cache-control": "no-cache" },
  body: isUninstalled() ? EMPTY_CARD_SCRIPT : await readFile(new URL("./client.js", import.meta.url), "utf8"),
});

/**
 * Reads a request's body. It stops just past the size limit, and leaves it to deja to refuse it.
 * @type {(request: IncomingMessage) => Promise<string>}
 */
async function readBody(request) {
  let body = Buffer.alloc(0);
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    body = Buffer.concat([body, chunk]);
    if (body.length > MAX_BODY_BYTES) break;
  }
  return body.toString();
}
