// Written by `deja install dsh-minimax`. Its settings are in deja's config.toml.
// This is the plugin's entry point. It registers MiniMax's models and the settings routes with DSH.

import { dejaAt, isUninstalled } from "./deja.js";
import { mountRoutes } from "./routes.js";

export const name = "deja-minimax";
export const inject = ["llm"];

/** The settings are read again, and the token renewed if it is due, this often. */
const REFRESH_INTERVAL_MS = 60_000;

/** @type {Set<string>} */
const warned = new Set();

/**
 * Prints each distinct error once. It uses the console because DSH does not show its own logger's
 * output, so the user would see only that the provider is missing.
 * @type {(error: Error) => undefined}
 */
function warn({ message }) {
  if (!warned.has(message)) console.warn(`${name}: ${message}`);
  warned.add(message);
}

/**
 * Starts the plugin. It never throws, because some releases of DSH do not start if a plugin fails.
 * @type {(ctx: Host, config: {deja: string}) => Promise<void>}
 */
export async function apply(ctx, config) {
  const deja = dejaAt(config.deja);
  const offerModels = await import("./provider.js").then(({ provide }) => provide(ctx, deja)).catch(warn);
  /** @type {((routes: Routes) => void) | undefined} */
  let setRoutes;

  /** Brings DSH's models and routes in line with deja's settings. */
  async function update() {
    /** @type {{routes: Routes, roster?: Roster}} */
    const { routes, roster } = await deja(["describe"]).then(JSON.parse, async (error) => {
      // With invalid settings the models stay as they are. The routes are needed to show the error.
      warn(error);
      return { routes: JSON.parse(await deja(["routes"])) };
    });
    setRoutes?.(routes);
    if (roster) offerModels?.(roster);
    return routes;
  }

  // Updates run one at a time, because otherwise an older answer could arrive last.
  let queue = update();
  const sync = () => (queue = queue.then(update, update));
  const routes = await queue.catch(warn);

  ctx.inject(["webServer"], (web) => {
    setRoutes = mountRoutes(web, deja, sync);
    web.effect(() => () => (setRoutes = undefined));
    if (routes) setRoutes(routes);
  });

  ctx.effect(() => {
    const refresh = () => {
      if (isUninstalled()) return;
      sync().catch(warn);
      // A failure is not logged every minute, because the settings page shows it.
      deja(["token"]).catch(() => {});
    };
    const timer = setInterval(refresh, REFRESH_INTERVAL_MS).unref();
    return () => clearInterval(timer);
  });
}
