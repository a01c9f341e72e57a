// Types for the JSON that deja sends, and for the parts of DSH that the plugin uses. DSH's own types differ by release.

/** Runs `deja minimax <args>` with `input` on standard input, and resolves to its output. */
type Deja = (args: string[], input?: string) => Promise<string>;
/** The path of each route. */
type Routes = Record<"status" | "usage" | "checkin" | "signin" | "claim" | "models" | "save" | "panel", string>;

/** An HTTP response; see `RouteResponse` in routes.rs. */
interface Answer {
  status: number;
  headers: Record<string, string>;
  body: string;
}

/** A model and the user's choices for it; see `RosterModel` in roster.rs. */
interface Model {
  id: string;
  name: string;
  context: number;
  contextMax: number;
  contextOptions: number[];
  maxTokens: number;
  vision: boolean;
  reasoning: boolean;
  efforts: string[];
  enabled: boolean;
  imageMode: "auto" | "on" | "off";
  contextChoice: number | null;
  images: boolean;
  contextWindow: number;
}

/** The list of models; see `ModelRoster` in roster.rs. */
interface Roster {
  baseUrl: string;
  reason?: string;
  models: Model[];
  preferMaximumContext: boolean;
}

/** The daily check-in; see `Checkin` in checkin.rs. */
interface Checkin {
  days: { day: number; points: number; state: string; today: boolean }[];
  claimedToday: boolean;
  claimableToday: boolean;
  todayPoints: number;
  timeZone: string;
}

/** The account's state; see `AccountStatus` in status.rs. */
interface Status {
  signedIn: boolean;
  reason: string | null;
  region: "cn" | "en";
  accountId: string | null;
  expiresAtMs: number | null;
  selfRenewal: {
    marginMs: number;
    hasRefreshToken: boolean;
    inFlight: boolean;
    blocked: boolean;
    blockedUntil: number | null;
  };
  points: { remaining: number; granted: number; consumed: number; expireAtMs: number | null } | null;
  signin: Checkin | null;
  errors: string[];
}

/** The text of card.css. deja defines it when it bundles card.js. */
declare const CARD_CSS: string;

/** The element properties that the card sets. */
type Properties = Pick<HTMLElement, "id" | "className" | "role" | "ariaLabel" | "ariaCurrent" | "onclick" | "onchange"> &
  Pick<HTMLInputElement, "type" | "checked" | "disabled"> &
  Pick<HTMLOptionElement, "selected">;

type NodeRequest = import("node:http").IncomingMessage;

/** The context that DSH passes to a plugin. */
interface Host {
  llm: { registerAdapter(ids: string[], adapter: object): { replace(ids: string[]): void } };
  webServer: {
    register(route: {
      kind: "exact";
      path: string;
      handler(request: NodeRequest, response: import("node:http").ServerResponse): Promise<void>;
    }): () => void;
  };
  inject(services: string[], start: (ctx: Host) => void): void;
  effect(start: () => () => void): () => void;
  get(service: "attachments"): object | undefined;
  get(service: "fs"): { processPathFromHostPath(path: string): string } | undefined;
  get(service: "connection"): { requestRejection?(request: NodeRequest): number | undefined } | undefined;
}

type StreamEvent = { type: string; error?: { errorMessage?: string } };
/** A pi-ai function that sends one model request and streams the reply. */
type Stream = (
  model: object,
  context: object,
  options?: { headers?: Record<string, string> },
) => AsyncIterable<StreamEvent>;

declare module "@earendil-works/pi-ai" {
  export function createProvider(provider: {
    id: string;
    name: string;
    models: object[];
    auth: { apiKey: { name: string; resolve(): Promise<{ auth: object; source: string }> } };
    api: { stream: Stream; streamSimple: Stream };
  }): object;
  export function lazyStream(model: object, start: () => Promise<ReturnType<Stream>>): ReturnType<Stream>;
}

declare module "@earendil-works/pi-ai/api/anthropic-messages.lazy" {
  export function anthropicMessagesApi(): { stream: Stream; streamSimple: Stream };
}

declare module "@deepseek-ai/dsh-llm" {
  /** This exists from DSH 0.2 on. */
  export const resolveImageAttachmentAccess:
    | ((attachments: object, mapPath: (path: string) => string | undefined, image: object) => unknown)
    | undefined;
}

declare module "@deepseek-ai/dsh-llm-pi-ai" {
  export class PiAiAdapter {
    constructor(options: {
      profiles(): Map<string, object>;
      resolveApiKey(): Promise<undefined>;
      resolveAttachments(): object | undefined;
      resolveImageAccess(attachments: object, image: object): unknown;
    });
  }
}

/** The parts of React that DSH's page provides and the plugin uses. */
interface ReactInDsh {
  useRef(initial: null): { current: HTMLElement | null };
  useEffect(effect: () => (() => void) | undefined, dependencies: unknown[]): void;
  createElement(tag: string, properties: object): object;
}

/** DSH's registry of the places in its page where a plugin can add a component. */
interface Slots {
  inject(slot: string, register: () => unknown): void;
  register(seat: { name: string }, component: (properties: { view?: string }) => unknown): unknown;
}

interface Window {
  __ModuleLoader__: {
    load(plugin: {
      id: string;
      factory(require: (name: "react") => ReactInDsh): { inject: string[]; apply(ctx: { slots: Slots }): void };
    }): void;
  };
}
