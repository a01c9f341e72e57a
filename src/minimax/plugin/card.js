// The card that both DSH's settings and the panel show. All that it prints is text, never markup.

/// <reference path="./types.d.ts" />

import { say } from "./words.js";

const POLL_MS = 30_000;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<Properties>} properties
 * @param {(Node | string | false | null | undefined)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function make(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children.flatMap((child) => child || []));
  return element;
}

/** @type {(className: string, text: string) => HTMLElement} */
const line = (className, text) => make("p", { className }, text);

/** @type {(points: number) => string} */
const amount = (points) => points.toLocaleString(undefined, { maximumFractionDigits: 2 });

/** @type {(count: number) => string} */
const tokens = (count) => count.toLocaleString("en", { notation: "compact" });

/** @type {(error: unknown) => string} */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @type {(url: string, body?: object) => Promise<any>} */
export async function ask(url, body) {
  const post = { method: "POST", headers: { "content-type": "application/json" } };
  const response = await fetch(url, body && { ...post, body: JSON.stringify(body) });
  const answer = await response.json().catch(() => undefined);
  if (response.ok && answer) return answer;
  throw new Error(answer?.error ?? `${url}: HTTP ${response.status}`);
}

/** @param {Status} status */
function pointsSection({ points }) {
  return make(
    "section",
    {},
    make("h3", {}, say("points")),
    line("figure", points ? amount(points.remaining) : "–"),
    points && line("small", say("spent", amount(points.consumed), amount(points.granted))),
    !!points?.expireAtMs && line("small", say("lapse", new Date(points.expireAtMs).toLocaleDateString())),
  );
}

/** @param {Status} status */
function accountSection({ signedIn, reason, region, accountId, expiresAtMs, selfRenewal }) {
  const heading = make("h3", {}, say("account"));
  if (!signedIn) return make("section", {}, heading, line("", say("signedOut")), line("bad", reason ?? ""));

  /** @type {(ms: number | null) => string} */
  const time = (ms) => new Date(ms ?? 0).toLocaleTimeString();
  let renewal = line("small", say("renewalOn", selfRenewal.marginMs / 60_000));
  if (!selfRenewal.hasRefreshToken) renewal = line("bad", say("noRefreshToken"));
  else if (selfRenewal.inFlight) renewal = line("small", say("renewing"));
  else if (selfRenewal.blocked) renewal = line("bad", say("paused", time(selfRenewal.blockedUntil)));
  const who = [say("signedIn"), say(region), accountId].filter(Boolean).join(" · ");
  return make("section", {}, heading, line("", who), line("small", say("validUntil", time(expiresAtMs))), renewal);
}

/** @type {(checkin: Checkin, claim: () => void) => HTMLElement} */
function checkinSection(checkin, claim) {
  const idle = say(checkin.claimedToday ? "claimed" : "nothingToClaim");
  const label = checkin.claimableToday ? say("claim", checkin.todayPoints) : idle;
  const button = make("button", { id: "claim", className: "main", disabled: !checkin.claimableToday }, label);
  button.onclick = () => {
    button.disabled = true;
    claim();
  };
  const days = checkin.days.map(({ day, points, state, today }) =>
    make(
      "li",
      { className: state, ariaCurrent: today ? "date" : null },
      line("small", say("day", day)),
      line("", `${state === "claimed" ? "✓ " : ""}${points}`),
    ),
  );
  return make(
    "section",
    { className: "wide" },
    make("div", { className: "row" }, make("h3", {}, say("checkin", checkin.timeZone)), button),
    make("ol", { className: "days" }, ...days),
  );
}

/** @type {(id: string, label: string, checked: boolean, set: (on: boolean) => void) => HTMLElement} */
function checkbox(id, label, checked, set) {
  const input = make("input", { id, type: "checkbox", checked, onchange: () => set(input.checked) });
  return make("label", {}, input, label);
}

/**
 * @template T
 * @param {string} model
 * @param {string} label
 * @param {[T, string][]} options
 * @param {T} current
 * @param {(value: T) => void} set
 */
function dropdown(model, label, options, current, set) {
  const items = options.map(([value, text]) => make("option", { selected: value === current }, text));
  const select = make("select", { id: `${label} ${model}`, ariaLabel: `${label}: ${model}` }, ...items);
  select.onchange = () => {
    const chosen = options[select.selectedIndex];
    if (chosen) set(chosen[0]);
  };
  return make("label", { className: "choice" }, label, select);
}

/** @type {(model: Model, largest: boolean, edit: (change: Partial<Model>) => void) => HTMLElement} */
function modelRow(model, largest, edit) {
  const usual = largest ? model.contextMax : model.context;
  /** @type {[Model["imageMode"], string][]} */
  const modes = [
    ["auto", say("auto", say(model.vision ? "on" : "off"))],
    ["on", say("on")],
    ["off", say("off")],
  ];
  /** @type {[number | null, string][]} */
  const windows = [[null, say("auto", tokens(usual))]];
  for (const size of model.contextOptions) windows.push([size, tokens(size)]);
  return make(
    "div",
    { className: "model row" },
    make(
      "div",
      {},
      checkbox(`enable ${model.id}`, model.name, model.enabled, (enabled) => edit({ enabled })),
      line("small", say("output", tokens(model.contextChoice ?? usual), tokens(model.maxTokens))),
    ),
    model.contextOptions.length > 1 &&
      dropdown(model.id, say("context"), windows, model.contextChoice, (contextChoice) => edit({ contextChoice })),
    dropdown(model.id, say("images"), modes, model.imageMode, (imageMode) => edit({ imageMode })),
  );
}

/**
 * The fields that the save route takes. They hold only what differs from the defaults.
 * @type {(roster: Roster) => Record<string, unknown>}
 */
function choicesOf({ models, preferMaximumContext }) {
  /** @type {(field: keyof Model, usual: unknown) => object} */
  const byModel = (field, usual) =>
    Object.fromEntries(models.filter((model) => model[field] !== usual).map((model) => [model.id, model[field]]));
  return {
    enabledModelIds: byModel("enabled", true),
    imageOverrides: byModel("imageMode", "auto"),
    contextWindows: byModel("contextChoice", null),
    useMaximumContextWindow: preferMaximumContext,
  };
}

/**
 * The list of models with its save row. Edits stay in a draft until they are saved.
 * @type {(routes: Routes, redraw: (part: HTMLElement, ...children: Node[]) => void) => HTMLElement}
 */
function modelsSection(routes, redraw) {
  const section = make("section", {});

  /** @type {(before?: () => Promise<void>) => Promise<void>} */
  async function load(before) {
    section.inert = true;
    try {
      await before?.();
      const roster = await ask(routes.models);
      show(roster, structuredClone(roster), before ? say("saved") : "");
    } catch (error) {
      section.querySelector("[role=alert]")?.remove();
      section.append(make("p", { className: "bad", role: "alert" }, messageOf(error)));
    }
    section.inert = false;
  }

  /** @type {(saved: Roster, draft: Roster, note?: string) => void} */
  function show(saved, draft, note = "") {
    const was = choicesOf(saved);
    const changes = Object.entries(choicesOf(draft)).filter(
      ([field, value]) => JSON.stringify(value) !== JSON.stringify(was[field]),
    );
    const disabled = changes.length === 0;
    /** @type {<T extends object>(target: T, change: Partial<T>) => void} */
    const edit = (target, change) => {
      Object.assign(target, change);
      show(saved, draft);
    };
    const save = async () => {
      for (const [field, value] of changes) await ask(routes.save, { field, value });
    };
    const { models, preferMaximumContext: largest } = draft;
    redraw(
      section,
      make(
        "div",
        { className: "row" },
        make("h3", {}, say("models", models.filter((model) => model.enabled).length, models.length)),
        make("button", { disabled: !disabled, onclick: () => load() }, say("reload")),
      ),
      line("small", draft.reason ? say("builtIn", draft.reason) : ""),
      ...models.map((model) => modelRow(model, largest, (change) => edit(model, change))),
      make(
        "div",
        { className: "model" },
        checkbox("largest", say("largest"), largest, (on) => edit(draft, { preferMaximumContext: on })),
      ),
      make(
        "div",
        { className: "row actions" },
        make("span", { className: "small", role: "status" }, disabled ? note : say("unsaved")),
        make("button", { disabled, onclick: () => show(saved, structuredClone(saved)) }, say("discard")),
        make("button", { className: "main", disabled, onclick: () => load(save) }, say("save")),
      ),
    );
  }

  load();
  return section;
}

/**
 * Returns a function that stops the polling.
 * @type {(host: HTMLElement, routes: Routes) => () => void}
 */
export function mountCard(host, routes) {
  const root = host.shadowRoot ?? host.attachShadow({ mode: "open" });
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(CARD_CSS);
  root.adoptedStyleSheets = [sheet];

  /** @type {(part: HTMLElement, ...children: Node[]) => void} */
  function redraw(part, ...children) {
    const focused = root.activeElement?.id;
    part.replaceChildren(...children);
    if (focused) root.getElementById(focused)?.focus();
  }

  const overview = make("div", { className: "overview" });
  const problems = make("div", { role: "alert" });
  let latest = 0;

  /** @type {(...failures: string[]) => Promise<void>} */
  async function refresh(...failures) {
    const turn = ++latest;
    /** @type {Status | undefined} */
    const status = await ask(routes.status).catch((error) => void failures.push(messageOf(error)));
    if (turn !== latest) return;
    if (status) {
      const checkin = status.signin ? [checkinSection(status.signin, claim)] : [];
      redraw(overview, pointsSection(status), accountSection(status), ...checkin);
    }
    redraw(problems, ...[...failures, ...(status?.errors ?? [])].map((text) => line("bad", text)));
  }

  function claim() {
    ask(routes.claim, {}).then(
      () => refresh(),
      (error) => refresh(messageOf(error)),
    );
  }

  const heading = make("header", {}, make("h2", {}, "MiniMax Code"), line("small", say("about")));
  root.replaceChildren(heading, problems, overview, modelsSection(routes, redraw));
  refresh();
  const timer = setInterval(() => document.hidden || refresh(), POLL_MS);
  return () => clearInterval(timer);
}
