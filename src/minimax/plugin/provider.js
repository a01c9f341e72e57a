// MiniMax as a provider of DSH. Requests go straight to MiniMax, each with a token from deja.

import * as llm from "@deepseek-ai/dsh-llm";
import { PiAiAdapter } from "@deepseek-ai/dsh-llm-pi-ai";
import { createProvider, lazyStream } from "@earendil-works/pi-ai";
import { anthropicMessagesApi } from "@earendil-works/pi-ai/api/anthropic-messages.lazy";

// `minimax` is taken by pi-ai's catalog.
const ID = "minimax-code";
const NAME = "MiniMax Code";
const LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"];

/**
 * Returns a function that offers a roster's models, in place of those offered before.
 * @type {(ctx: Host, deja: Deja) => (roster: Roster) => void}
 */
export function provide(ctx, deja) {
  /** @type {Map<string, object>} */
  let profiles = new Map();
  /** @type {ReturnType<Host["llm"]["registerAdapter"]> | undefined} */
  let registration;
  let offered = "";
  const adapter = new PiAiAdapter({
    profiles: () => profiles,
    // A key would go out as x-api-key, which MiniMax refuses.
    resolveApiKey: async () => undefined,
    resolveAttachments: () => ctx.get("attachments"),
    resolveImageAccess: (attachments, image) =>
      llm.resolveImageAttachmentAccess?.(attachments, (path) => ctx.get("fs")?.processPathFromHostPath(path), image),
  });
  return (roster) => {
    if (offered === JSON.stringify(roster)) return;
    profiles = new Map([[ID, profile(roster, deja)]]);
    if (registration) registration.replace([ID]);
    else registration = ctx.llm.registerAdapter([ID], adapter);
    offered = JSON.stringify(roster);
  };
}

/** @type {(roster: Roster, deja: Deja) => object} */
function profile(roster, deja) {
  const models = roster.models.filter((model) => model.enabled);
  const api = anthropicMessagesApi();
  return {
    provider: ID,
    displayName: NAME,
    piProvider: createProvider({
      id: ID,
      name: NAME,
      models: models.map((model) => describe(model, roster.baseUrl)),
      // The token joins in `signed`, which then knows which one a 401 is about.
      auth: { apiKey: { name: `${NAME} sign-in`, resolve: async () => ({ auth: {}, source: "deja" }) } },
      api: { stream: signed(api.stream, deja), streamSimple: signed(api.streamSimple, deja) },
    }),
    // There is one default for all models, and DSH fails a request whose model lacks it.
    reasoning: models.every((model) => model.efforts.includes("max")) ? "max" : undefined,
    streamIdleTimeoutMs: 300_000,
    configuredMaxTokens: new Map(),
    modelErrors: new Map(),
    requestImagePixelBudget: 2048 * 2048,
    requestImageMaxBytes: 1 << 20,
    maxRequestImageBytes: 20 << 20,
  };
}

/** @type {(model: Model, baseUrl: string) => object} */
function describe(model, baseUrl) {
  return {
    id: model.id,
    name: model.name,
    provider: ID,
    api: "anthropic-messages",
    baseUrl,
    input: model.images ? ["text", "image"] : ["text"],
    contextWindow: model.contextWindow,
    maxTokens: model.maxTokens,
    reasoning: model.reasoning,
    // `null` hides a level.
    thinkingLevelMap: Object.fromEntries(LEVELS.map((level) => [level, model.efforts.includes(level) ? level : null])),
    compat: { forceAdaptiveThinking: true },
    // Points have no published price for a token.
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
  };
}

/**
 * Adds the token, and sends a request once more after a 401: any renewal kills the token before
 * it. At this level the retry also covers the requests for titles and summaries.
 * @type {(send: Stream, deja: Deja) => Stream}
 */
function signed(send, deja) {
  /** @type {Stream} */
  async function* events(model, context, options) {
    /** @type {(token: string) => ReturnType<Stream>} */
    const sendWith = (token) =>
      send(model, context, { ...options, headers: { ...options?.headers, Authorization: `Bearer ${token}` } });
    const token = await deja(["token"]);
    let isFirst = true;
    for await (const event of sendWith(token)) {
      if (isFirst && event.type === "error" && /^401\b/.test(event.error?.errorMessage ?? "")) {
        return yield* sendWith(await deja(["token", "--refused"], token));
      }
      isFirst = false;
      yield event;
    }
  }
  return (model, context, options) => lazyStream(model, async () => events(model, context, options));
}
