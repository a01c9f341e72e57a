// Registers MiniMax as a model provider in DSH. Requests go straight to MiniMax, each with a token from deja.

import * as llm from "@deepseek-ai/dsh-llm";
import { PiAiAdapter } from "@deepseek-ai/dsh-llm-pi-ai";
import { createProvider, lazyStream } from "@earendil-works/pi-ai";
import { anthropicMessagesApi } from "@earendil-works/pi-ai/api/anthropic-messages.lazy";
import { isUninstalled } from "./deja.js";

// The id `minimax` is already taken by pi-ai's own catalog.
const PROVIDER_ID = "minimax-code";
const PROVIDER_NAME = "MiniMax Code";
const THINKING_LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"];

/**
 * Lists only the enabled models in the picker, but runs any of them. DSH's default model or an open
 * conversation can still name one that the user has turned off.
 */
class MiniMaxAdapter extends PiAiAdapter {
  /** @type {Set<string>} */
  enabledIds = new Set();

  /** @param {string} provider */
  async listModels(provider) {
    // A model that is picked after an uninstall would become a default that the next start lacks.
    if (isUninstalled()) return [];
    return (await super.listModels(provider)).filter(({ id }) => this.enabledIds.has(id));
  }

  /** @type {PiAiAdapter["modelOf"]} */
  modelOf(snapshot, provider, model) {
    try {
      return super.modelOf(snapshot, provider, model);
    } catch (error) {
      if (!(error instanceof llm.LlmError) || error.code !== "UNKNOWN_MODEL") throw error;
      const message = `MiniMax Code does not list the model "${model}"; pick another one (see \`deja minimax models\`)`;
      throw new llm.LlmError(message, error.code);
    }
  }
}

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
  const adapter = new MiniMaxAdapter({
    profiles: () => profiles,
    // A key would go out as x-api-key, which MiniMax refuses.
    resolveApiKey: async () => undefined,
    resolveAttachments: () => ctx.get("attachments"),
    resolveImageAccess: (attachments, image) =>
      llm.resolveImageAttachmentAccess?.(attachments, (path) => ctx.get("fs")?.processPathFromHostPath(path), image),
  });
  return (roster) => {
    if (offered === JSON.stringify(roster)) return;
    adapter.enabledIds = new Set(roster.models.filter((model) => model.enabled).map((model) => model.id));
    profiles = new Map([[PROVIDER_ID, buildProfile(roster, deja)]]);
    if (registration) registration.replace([PROVIDER_ID]);
    else registration = ctx.llm.registerAdapter([PROVIDER_ID], adapter);
    offered = JSON.stringify(roster);
  };
}

/**
 * Builds the provider profile that DSH's pi-ai adapter needs.
 * @type {(roster: Roster, deja: Deja) => object}
 */
function buildProfile(roster, deja) {
  const { models } = roster;
  // There is one default level for all models, and DSH fails a request whose model lacks it. A disabled
  // model must not take the default from the others, so it accepts the level and is sent without it.
  const lackingMax = models.filter((model) => !model.efforts.includes("max"));
  const isMaxTheDefault = lackingMax.every((model) => !model.enabled);
  const ignoringMax = new Set(isMaxTheDefault ? lackingMax.map((model) => model.id) : []);
  /** @type {(model: Model) => Model} */
  const acceptingDefault = (model) =>
    ignoringMax.has(model.id) ? { ...model, reasoning: true, efforts: [...model.efforts, "max"] } : model;
  /** @type {(send: Stream) => Stream} */
  const wrap = (send) => (model, context, options) => {
    const isIgnored = options?.reasoning === "max" && ignoringMax.has(model.id);
    return withToken(send, deja)(model, context, isIgnored ? { ...options, reasoning: undefined } : options);
  };
  const api = anthropicMessagesApi();
  return {
    provider: PROVIDER_ID,
    displayName: PROVIDER_NAME,
    piProvider: createProvider({
      id: PROVIDER_ID,
      name: PROVIDER_NAME,
      models: models.map((model) => toPiModel(acceptingDefault(model), roster.baseUrl)),
      // `withToken` adds the token instead, so that it knows which token a 401 refers to.
      auth: { apiKey: { name: `${PROVIDER_NAME} sign-in`, resolve: async () => ({ auth: {}, source: "deja" }) } },
      api: { stream: wrap(api.stream), streamSimple: wrap(api.streamSimple) },
    }),
    reasoning: isMaxTheDefault ? "max" : undefined,
    streamIdleTimeoutMs: 300_000,
    configuredMaxTokens: new Map(),
    modelErrors: new Map(),
    requestImagePixelBudget: 2048 * 2048,
    requestImageMaxBytes: 1 << 20,
    maxRequestImageBytes: 20 << 20,
  };
}

/**
 * Converts one of deja's models to pi-ai's format.
 * @type {(model: Model, baseUrl: string) => object}
 */
function toPiModel(model, baseUrl) {
  return {
    id: model.id,
    name: model.name,
    provider: PROVIDER_ID,
    api: "anthropic-messages",
    baseUrl,
    input: model.images ? ["text", "image"] : ["text"],
    contextWindow: model.contextWindow,
    maxTokens: model.maxTokens,
    reasoning: model.reasoning,
    // `null` hides a level.
    thinkingLevelMap: Object.fromEntries(
      THINKING_LEVELS.map((level) => [level, model.efforts.includes(level) ? level : null]),
    ),
    compat: { forceAdaptiveThinking: true },
    // Points have no published price for a token.
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
  };
}

/**
 * Wraps a stream function so that it sends the token, and retries once after a 401, since any
 * renewal invalidates the previous token. Retrying here also covers requests for titles and summaries.
 * @type {(send: Stream, deja: Deja) => Stream}
 */
function withToken(send, deja) {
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
