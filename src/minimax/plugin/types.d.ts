// Types for the JSON that deja sends, and for the parts of DSH that the plugin uses. DSH's own types differ by release.

/** Runs `deja minimax <args>` with `input` on standard input, and resolves to its output. */
type Deja = (args: string[], input?: string) => Promise<string>;
/** The path of each route. */
type Routes = Record<"status" | "usage" | "checkin" | "signin" | "claim" | "renew" | "models" | "save" | "panel", string>;

/** An HTTP response; see `RouteResponse` in routes.rs. */
interface Answer {
  status: number;
  headers: Record<string, string>;
  body: string;
}

/** A failure with a code that the card can explain; see `Problem` in problem.rs. */
interface Problem {
  code: keyof typeof import("./english.js").ENGLISH_PROBLEMS;
  message: string;
  file?: string;
  setting?: string;
}

/** The result of a request, which has either a value or a problem. */
type Outcome<Value> = { value?: Value; problem?: Problem };

/** A change to one setting, as the save route takes it; see `ChoiceUpdate` in choice_update.rs. */
interface Change {
  field: "enabledModelIds" | "imageOverrides" | "contextWindows" | "useMaximumContextWindow";
  model?: string;
  value: boolean | string | number | null;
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
  problem?: Problem;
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

/** The answer to a claim; see `ClaimReceipt` in checkin.rs. */
interface ClaimReceipt {
  alreadyClaimed: boolean;
  data: { points?: number | string } | null;
}

/** The balance; see `PointsBalance` in points.rs. */
interface Points {
  remaining: number;
  granted: number;
  consumed: number;
  expireAtMs: number | null;
}

/** The answer to a request for the points or the check-in. It has neither when the user is signed out. */
interface StatusPart {
  points?: Points;
  signin?: Checkin;
}

/** The account's state; see `AccountStatus` in status.rs. */
interface Status {
  signedIn: boolean;
  problem: Problem | null;
  region: "cn" | "en";
  accountId: string | null;
  expiresAtMs: number | null;
  expired: boolean;
  renewalProblem: Problem | null;
  canRenewNow: boolean;
  selfRenewal: {
    marginMs: number;
    hasRefreshToken: boolean;
    inFlight: boolean;
    blockedUntil: number | null;
  };
}

/** What the card offers to its sections. */
interface CardContext {
  routes: Routes;
  /** Draws every section again. */
  draw(): void;
  /** Updates each section that is not waiting for an answer already. */
  refresh(): void;
  /** Updates the points and the check-in, and drops the answers that are on their way. */
  reloadBalances(): void;
  /** Returns whether another section shows the same problem, so that this one need not repeat it. */
  isExplainedElsewhere(section: object, problem: Problem): boolean;
}

/** An element, or a falsy value in place of one that is left out. */
type Child = HTMLElement | false | null | undefined;

/** The text of card.css. deja defines it when it bundles card.js. */
declare const CARD_CSS: string;

/** The element properties that the card sets. */
type Properties = Pick<HTMLElement, "id" | "className" | "lang" | "role" | "ariaLabel" | "ariaCurrent" | "onclick"> &
  Pick<HTMLInputElement, "type" | "defaultChecked" | "disabled"> &
  Pick<HTMLOptionElement, "defaultSelected">;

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
  model: { id: string },
  context: object,
  options?: { headers?: Record<string, string>; reasoning?: string },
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
  export class LlmError extends Error {
    constructor(message: string, code: string);
    code: string;
  }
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
    listModels(provider: string): Promise<{ id: string }[]>;
    /** Looks up a model for a request. It is internal to DSH, so a release may never call it. */
    modelOf(snapshot: object, provider: string, model: string): object;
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
