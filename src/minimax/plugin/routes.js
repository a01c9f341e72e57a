// Mounts deja's routes on DSH's web server. deja checks each request and answers it.

/** @import { IncomingMessage, ServerResponse } from "node:http" */

// Where the page learns the other paths, which the settings can move.
const DIRECTORY = "/plugins/deja-minimax/routes";
const LARGEST_BODY = 64 << 10;
const CHECKED_HEADERS = ["host", "origin", "sec-fetch-site"];

/**
 * Returns a function that mounts the routes at the given paths, in place of the earlier ones.
 * @type {(ctx: Host, deja: Deja, sync: () => Promise<Routes>) => (routes: Routes) => void}
 */
export function mountRoutes(ctx, deja, sync) {
  /** @type {Map<string, () => void>} */
  const mounted = new Map();

  /** @type {(path: string, answer: (request: IncomingMessage) => Promise<Answer>) => () => void} */
  function mount(path, answer) {
    /** @type {(request: IncomingMessage, response: ServerResponse) => Promise<void>} */
    async function handler(request, response) {
      // Releases that have a login do not apply it to the routes of plugins.
      const refusal = ctx.get("connection")?.requestRejection?.(request);
      const { status, headers, body } = refusal
        ? json(refusal, { error: "DSH refuses this request" })
        : await answer(request).catch((error) => json(500, { error: error.message }));
      response.writeHead(status, headers).end(body);
    }
    return ctx.effect(() => ctx.webServer.register({ kind: "exact", path, handler }));
  }

  /** @type {(request: IncomingMessage) => Promise<Answer>} */
  async function forward(request) {
    const { method, url, socket } = request;
    const headers = Object.fromEntries(CHECKED_HEADERS.map((name) => [name, request.headers[name]]));
    const carried = { method, url, headers, peer: socket.remoteAddress?.split("%")[0], body: await bodyOf(request) };
    const answer = JSON.parse(await deja(["request"], JSON.stringify(carried)));
    // So that the model picker has a saved choice by the time that the page says so.
    if (method === "POST" && answer.status === 200) await sync();
    return answer;
  }

  mount(DIRECTORY, async () => json(200, await sync()));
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
const json = (status, value) => ({
  status,
  headers: { "content-type": "application/json", "cache-control": "no-store" },
  body: JSON.stringify(value),
});

/**
 * Stops just past the limit, and leaves the refusal to deja.
 * @type {(request: IncomingMessage) => Promise<string>}
 */
async function bodyOf(request) {
  let body = Buffer.alloc(0);
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    body = Buffer.concat([body, chunk]);
    if (body.length > LARGEST_BODY) break;
  }
  return body.toString();
}
