// Written by `deja install dsh-minimax`. Its settings are in deja's config.toml.

import { dejaAt } from "./deja.js";
import { mountRoutes } from "./routes.js";

export const name = "deja-minimax";
export const inject = ["llm"];

const SWEEP_MS = 60_000;

/** @type {Set<string>} */
const warned = new Set();

/**
 * DSH shows nothing of its own logger, and the user would see only that the provider is missing.
 * @type {(error: Error) => undefined}
 */
function warn({ message }) {
  if (!warned.has(message)) console.warn(`${name}: ${message}`);
  warned.add(message);
}

/**
 * Some releases do not start at all if a plugin fails, so this never throws.
 * @type {(ctx: Host, config: {deja: string}) => Promise<void>}
 */
export async function apply(ctx, config) {
  const deja = dejaAt(config.deja);
  const offer = await import("./provider.js").then(({ provide }) => provide(ctx, deja)).catch(warn);
  /** @type {((routes: Routes) => void) | undefined} */
  let mount;

  /** Brings DSH's models and routes in line with deja's settings. */
  async function update() {
    /** @type {{routes: Routes, roster: Roster}} */
    const { routes, roster } = JSON.parse(await deja(["describe"]));
    mount?.(routes);
    offer?.(roster);
    return routes;
  }

  // One at a time, or an older answer could arrive last.
  let queue = update();
  const sync = () => (queue = queue.then(update, update));
  const routes = await queue.catch(warn);

  ctx.inject(["webServer"], (web) => {
    mount = mountRoutes(web, deja, sync);
    web.effect(() => () => (mount = undefined));
    if (routes) mount(routes);
  });

  ctx.effect(() => {
    const sweep = () => {
      sync().catch(warn);
      // Being signed out is on the settings page, and is no news for the log each minute.
      deja(["token"]).catch(() => {});
    };
    const timer = setInterval(sweep, SWEEP_MS).unref();
    return () => clearInterval(timer);
  });
}
