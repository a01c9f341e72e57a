// The MiniMax settings card, which both DSH and the standalone panel show. It inserts every value
// as text, never as markup.

/// <reference path="./types.d.ts" />

import { say } from "./words.js";

const POLL_MS = 30_000;

/**
 * Creates an element with properties and children. Falsy children are skipped.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<Properties>} properties
 * @param {(Node | string | false | null | undefined)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function createElement(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children.flatMap((child) => child || []));
  return element;
}

/** @type {(className: string, text: string) => HTMLElement} */
const paragraph = (className, text) => createElement("p", { className }, text);

/** @type {(points: number) => string} */
const formatPoints = (points) => points.toLocaleString(undefined, { maximumFractionDigits: 2 });

/** @type {(count: number) => string} */
const formatTokens = (count) => count.toLocaleString("en", { notation: "compact" });

/** @type {(error: unknown) => string} */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Fetches JSON from a route, with a POST if there is a body. A failure throws with deja's message.
 * @type {(url: string, body?: object) => Promise<any>}
 */
export async function ask(url, body) {
  const post = { method: "POST", headers: { "content-type": "application/json" } };
  const response = await fetch(url, body && { ...post, body: JSON.stringify(body) });
  const answer = await response.json().catch(() => undefined);
  if (response.ok && answer) return answer;
  throw new Error(answer?.error ?? `${url}: HTTP ${response.status}`);
}

/** @param {Status} status */
function pointsSection({ points }) {
  return createElement(
    "section",
    {},
    createElement("h3", {}, say("points")),
    paragraph("figure", points ? formatPoints(points.remaining) : "–"),
    points && paragraph("small", say("spent", formatPoints(points.consumed), formatPoints(points.granted))),
    !!points?.expireAtMs && paragraph("small", say("lapse", new Date(points.expireAtMs).toLocaleDateString())),
  );
}

/** @param {Status} status */
function accountSection({ signedIn, reason, region, accountId, expiresAtMs, selfRenewal }) {
  const heading = createElement("h3", {}, say("account"));
  if (!signedIn) {
    return createElement("section", {}, heading, paragraph("", say("signedOut")), paragraph("bad", reason ?? ""));
  }

  /** @type {(ms: number | null) => string} */
  const formatTime = (ms) => new Date(ms ?? 0).toLocaleTimeString();
  let renewal = paragraph("small", say("renewalOn", selfRenewal.marginMs / 60_000));
  if (!selfRenewal.hasRefreshToken) renewal = paragraph("bad", say("noRefreshToken"));
  else if (selfRenewal.inFlight) renewal = paragraph("small", say("renewing"));
  else if (selfRenewal.blocked) renewal = paragraph("bad", say("paused", formatTime(selfRenewal.blockedUntil)));
  const identity = [say("signedIn"), say(region), accountId].filter(Boolean).join(" · ");
  const expiry = paragraph("small", say("validUntil", formatTime(expiresAtMs)));
  return createElement("section", {}, heading, paragraph("", identity), expiry, renewal);
}

/**
 * Shows the seven days of the check-in, and the button that claims today's points.
 * @type {(checkin: Checkin, claim: () => void) => HTMLElement}
 */
function checkinSection(checkin, claim) {
  const idleLabel = say(checkin.claimedToday ? "claimed" : "nothingToClaim");
  const label = checkin.claimableToday ? say("claim", checkin.todayPoints) : idleLabel;
  const button = createElement("button", { id: "claim", className: "main", disabled: !checkin.claimableToday }, label);
  button.onclick = () => {
    button.disabled = true;
    claim();
  };
  const days = checkin.days.map(({ day, points, state, today }) =>
    createElement(
      "li",
      { className: state, ariaCurrent: today ? "date" : null },
      paragraph("small", say("day", day)),
      paragraph("", `${state === "claimed" ? "✓ " : ""}${points}`),
    ),
  );
  return createElement(
    "section",
    { className: "wide" },
    createElement("div", { className: "row" }, createElement("h3", {}, say("checkin", checkin.timeZone)), button),
    createElement("ol", { className: "days" }, ...days),
  );
}

/** @type {(id: string, label: string, checked: boolean, set: (on: boolean) => void) => HTMLElement} */
function checkbox(id, label, checked, set) {
  const input = createElement("input", { id, type: "checkbox", checked, onchange: () => set(input.checked) });
  return createElement("label", {}, input, label);
}

/**
 * Creates a labelled <select> for one of a model's choices. Each option is a value and its text.
 * @template T
 * @param {string} model
 * @param {string} label
 * @param {[T, string][]} options
 * @param {T} current
 * @param {(value: T) => void} set
 */
function dropdown(model, label, options, current, set) {
  const items = options.map(([value, text]) => createElement("option", { selected: value === current }, text));
  const select = createElement("select", { id: `${label} ${model}`, ariaLabel: `${label}: ${model}` }, ...items);
  select.onchange = () => {
    const chosen = options[select.selectedIndex];
    if (chosen) set(chosen[0]);
  };
  return createElement("label", { className: "choice" }, label, select);
}

/**
 * Shows one model's controls. `largest` says whether the largest context window is the default.
 * @type {(model: Model, largest: boolean, edit: (change: Partial<Model>) => void) => HTMLElement}
 */
function modelRow(model, largest, edit) {
  const defaultValue = largest ? model.contextMax : model.context;
  /** @type {[Model["imageMode"], string][]} */
  const modes = [
    ["auto", say("auto", say(model.vision ? "on" : "off"))],
    ["on", say("on")],
    ["off", say("off")],
  ];
  /** @type {[number | null, string][]} */
  const windows = [[null, say("auto", formatTokens(defaultValue))]];
  for (const size of model.contextOptions) windows.push([size, formatTokens(size)]);
  return createElement(
    "div",
    { className: "model row" },
    createElement(
      "div",
      {},
      checkbox(`enable ${model.id}`, model.name, model.enabled, (enabled) => edit({ enabled })),
      paragraph("small", say("output", formatTokens(model.contextChoice ?? defaultValue), formatTokens(model.maxTokens))),
    ),
    model.contextOptions.length > 1 &&
      dropdown(model.id, say("context"), windows, model.contextChoice, (contextChoice) => edit({ contextChoice })),
    dropdown(model.id, say("images"), modes, model.imageMode, (imageMode) => edit({ imageMode })),
  );
}

/**
 * Converts a roster to the fields that the save route takes. They hold only what differs from the defaults.
 * @type {(roster: Roster) => Record<string, unknown>}
 */
function choicesOf({ models, preferMaximumContext }) {
  /** @type {(field: keyof Model, defaultValue: unknown) => object} */
  const byModel = (field, defaultValue) =>
    Object.fromEntries(models.filter((model) => model[field] !== defaultValue).map((model) => [model.id, model[field]]));
  return {
    enabledModelIds: byModel("enabled", true),
    imageOverrides: byModel("imageMode", "auto"),
    contextWindows: byModel("contextChoice", null),
    useMaximumContextWindow: preferMaximumContext,
  };
}

/**
 * Shows the list of models and the buttons that save it. Edits stay in a draft until they are saved.
 * @type {(routes: Routes, redraw: (part: HTMLElement, ...children: Node[]) => void) => HTMLElement}
 */
function modelsSection(routes, redraw) {
  const section = createElement("section", {});

  /**
   * Fetches the roster and shows it, after first running `before` to save any changes.
   * @type {(before?: () => Promise<void>) => Promise<void>}
   */
  async function load(before) {
    section.inert = true;
    try {
      await before?.();
      const roster = await ask(routes.models);
      showDraft(roster, structuredClone(roster), before ? say("saved") : "");
    } catch (error) {
      section.querySelector("[role=alert]")?.remove();
      section.append(createElement("p", { className: "bad", role: "alert" }, messageOf(error)));
    }
    section.inert = false;
  }

  /** @type {(saved: Roster, draft: Roster, note?: string) => void} */
  function showDraft(saved, draft, note = "") {
    const savedChoices = choicesOf(saved);
    const changes = Object.entries(choicesOf(draft)).filter(
      ([field, value]) => JSON.stringify(value) !== JSON.stringify(savedChoices[field]),
    );
    const disabled = changes.length === 0;
    /** @type {<T extends object>(target: T, change: Partial<T>) => void} */
    const edit = (target, change) => {
      Object.assign(target, change);
      showDraft(saved, draft);
    };
    const save = async () => {
      for (const [field, value] of changes) await ask(routes.save, { field, value });
    };
    const { models, preferMaximumContext: largest } = draft;
    redraw(
      section,
      createElement(
        "div",
        { className: "row" },
        createElement("h3", {}, say("models", models.filter((model) => model.enabled).length, models.length)),
        createElement("button", { disabled: !disabled, onclick: () => load() }, say("reload")),
      ),
      paragraph("small", draft.reason ? say("builtIn", draft.reason) : ""),
      ...models.map((model) => modelRow(model, largest, (change) => edit(model, change))),
      createElement(
        "div",
        { className: "model" },
        checkbox("largest", say("largest"), largest, (on) => edit(draft, { preferMaximumContext: on })),
      ),
      createElement(
        "div",
        { className: "row actions" },
        createElement("span", { className: "small", role: "status" }, disabled ? note : say("unsaved")),
        createElement("button", { disabled, onclick: () => showDraft(saved, structuredClone(saved)) }, say("discard")),
        createElement("button", { className: "main", disabled, onclick: () => load(save) }, say("save")),
      ),
    );
  }

  load();
  return section;
}

/**
 * Shows the card in a shadow root of `host` and polls the status. Returns a function that stops the polling.
 * @type {(host: HTMLElement, routes: Routes) => () => void}
 */
export function mountCard(host, routes) {
  const root = host.shadowRoot ?? host.attachShadow({ mode: "open" });
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(CARD_CSS);
  root.adoptedStyleSheets = [sheet];

  /**
   * Replaces the children of a part of the card, and keeps the focus on the same control.
   * @type {(part: HTMLElement, ...children: Node[]) => void}
   */
  function redraw(part, ...children) {
    const focused = root.activeElement?.id;
    part.replaceChildren(...children);
    if (focused) root.getElementById(focused)?.focus();
  }

  const overview = createElement("div", { className: "overview" });
  const problems = createElement("div", { role: "alert" });
  let latestRequestNumber = 0;

  /** @type {(...failures: string[]) => Promise<void>} */
  async function refresh(...failures) {
    const requestNumber = ++latestRequestNumber;
    /** @type {Status | undefined} */
    const status = await ask(routes.status).catch((error) => void failures.push(messageOf(error)));
    // A newer refresh has started, so this answer is out of date.
    if (requestNumber !== latestRequestNumber) return;
    if (status) {
      const checkin = status.signin ? [checkinSection(status.signin, claim)] : [];
      redraw(overview, pointsSection(status), accountSection(status), ...checkin);
    }
    redraw(problems, ...[...failures, ...(status?.errors ?? [])].map((text) => paragraph("bad", text)));
  }

  function claim() {
    ask(routes.claim, {}).then(
      () => refresh(),
      (error) => refresh(messageOf(error)),
    );
  }

  const heading = createElement("header", {}, createElement("h2", {}, "MiniMax Code"), paragraph("small", say("about")));
  root.replaceChildren(heading, problems, overview, modelsSection(routes, redraw));
  refresh();
  const timer = setInterval(() => document.hidden || refresh(), POLL_MS);
  return () => clearInterval(timer);
}
