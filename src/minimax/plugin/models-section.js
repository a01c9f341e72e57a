// The card's section with the models. Each change is saved at once and by itself, so there is no draft
// to lose, and no save can undo a choice that this page does not know about.

import { createElement, paragraph, paragraphWithCode, problemNotice, row, technicalDetails } from "./elements.js";
import { ask } from "./requests.js";
import { Section } from "./section.js";
import { explain, formatTokens, joinSentences, say } from "./words.js";

/** The property of a model that holds the value of each field of the save route. */
const PROPERTY_OF_FIELD = { enabledModelIds: "enabled", imageOverrides: "imageMode", contextWindows: "contextChoice" };

/** @extends {Section<Roster>} */
export class ModelsSection extends Section {
  /** @type {Map<Change, Promise<unknown>>} The changes that are being saved, oldest first, with their requests. */
  #unsaved = new Map();
  /** @type {Map<string | undefined, Problem>} The last failed save of each model, and of the setting for all. */
  #failures = new Map();
  /** @type {Change | undefined} */
  #lastSaved;

  /** @param {CardContext} card */
  constructor(card) {
    super(card, { name: "models", url: card.routes.models });
  }

  /** @param {Roster} saved */
  drawAnswer(saved) {
    const roster = structuredClone(saved);
    for (const change of this.#unsaved.keys()) applyChange(roster, change);
    const { models, problem, preferMaximumContext: largest } = roster;
    const heading = say("modelsEnabled", models.filter((model) => model.enabled).length, models.length);
    const reload = createElement("button", { id: "reload", onclick: () => this.reload() }, say("reload"));
    const largestBox = checkbox("largest", say("largest"), largest, (value) =>
      this.#save({ field: "useMaximumContextWindow", value }),
    );
    return [
      row(createElement("h3", {}, heading), reload),
      paragraph("small", say("modelsHint")),
      problem && paragraphWithCode("small", joinSentences(say("builtIn"), explain(problem))),
      problem?.code === "models_file_unreadable" && technicalDetails(problem),
      ...models.map((model) => this.#drawModel(model, largest)),
      this.#drawEntry(undefined, createElement("div", {}, largestBox, this.#drawSaveState(undefined))),
    ];
  }

  /**
   * Shows one model's controls. `largest` says whether the largest context window is the default.
   * @type {(model: Model, largest: boolean) => HTMLElement}
   */
  #drawModel(model, largest) {
    const { id } = model;
    const defaultWindow = largest ? model.contextMax : model.context;
    /** @type {[Model["imageMode"], string][]} */
    const modes = [
      ["auto", say("auto", say(model.vision ? "on" : "off"))],
      ["on", say("on")],
      ["off", say("off")],
    ];
    /** @type {[number | null, string][]} */
    const windows = [[null, say("auto", formatTokens(defaultWindow))]];
    for (const size of model.contextOptions) windows.push([size, formatTokens(size)]);
    /** @type {(field: keyof typeof PROPERTY_OF_FIELD) => (value: Change["value"]) => void} */
    const saveAs = (field) => (value) => this.#save({ field, model: id, value });
    const limits = say("output", formatTokens(model.contextChoice ?? defaultWindow), formatTokens(model.maxTokens));
    return this.#drawEntry(
      id,
      createElement(
        "div",
        {},
        checkbox(`enable ${id}`, model.name, model.enabled, saveAs("enabledModelIds")),
        createElement("p", { className: "limits" }, createElement("span", { className: "small" }, limits), this.#drawSaveState(id)),
      ),
      createElement(
        "div",
        { className: "choices" },
        model.contextOptions.length > 1 && dropdown(id, say("context"), windows, model.contextChoice, saveAs("contextWindows")),
        dropdown(id, say("images"), modes, model.imageMode, saveAs("imageOverrides")),
      ),
    );
  }

  /**
   * Shows a line of controls, with any failure to save them right below, where the user is looking.
   * @type {(modelId: string | undefined, ...controls: Child[]) => HTMLElement}
   */
  #drawEntry(modelId, ...controls) {
    const failure = this.#failures.get(modelId);
    return createElement("div", { className: "model" }, row(...controls), failure && problemNotice(failure, say("notSaved")));
  }

  /** @param {string | undefined} modelId */
  #drawSaveState(modelId) {
    const isSaving = [...this.#unsaved.keys()].some((change) => change.model === modelId);
    const isSaved = !!this.#lastSaved && this.#lastSaved.model === modelId && !this.#failures.has(modelId);
    if (!isSaving && !isSaved) return undefined;
    const className = isSaving ? "save-state small" : "save-state good";
    return createElement("span", { className, role: "status" }, say(isSaving ? "saving" : "saved"));
  }

  /** @param {Change} change */
  async #save(change) {
    // Changes to the same control are sent one after another, so that the last one wins.
    const earlier = [...this.#unsaved].findLast(([{ field, model }]) => field === change.field && model === change.model);
    const send = () => ask(this.card.routes.save, { body: change });
    const request = earlier ? earlier[1].then(send) : send();
    this.#unsaved.set(change, request);
    this.#failures.delete(change.model);
    this.card.draw();
    const { problem } = await request;
    this.#unsaved.delete(change);
    if (problem) this.#failures.set(change.model, problem);
    else if (this.answer) applyChange(this.answer, (this.#lastSaved = change));
    // Even a save that seems to have failed may have been written, so the file has the last word.
    await this.reload();
  }
}

/** @type {(roster: Roster, change: Change) => void} */
function applyChange(roster, { field, model: modelId, value }) {
  if (field === "useMaximumContextWindow") {
    roster.preferMaximumContext = value === true;
    return;
  }
  const model = roster.models.find(({ id }) => id === modelId);
  if (model) Object.assign(model, { [PROPERTY_OF_FIELD[field]]: value });
}

// The controls below set `defaultChecked` and `defaultSelected`, because `updateChildren` compares markup.

/** @type {(id: string, label: string, isChecked: boolean, set: (on: boolean) => void) => HTMLElement} */
function checkbox(id, label, isChecked, set) {
  const input = createElement("input", { id, type: "checkbox", defaultChecked: isChecked });
  input.onchange = () => set(input.checked);
  return createElement("label", {}, input, label);
}

/**
 * Creates a labelled <select> for one of a model's choices. Each option is a value and its text.
 * @template T
 * @param {string} modelId
 * @param {string} label
 * @param {[T, string][]} options
 * @param {T} current
 * @param {(value: T) => void} set
 */
function dropdown(modelId, label, options, current, set) {
  const items = options.map(([value, text]) => createElement("option", { defaultSelected: value === current }, text));
  const select = createElement("select", { id: `${label} ${modelId}`, ariaLabel: `${label}: ${modelId}` }, ...items);
  select.onchange = () => {
    const chosen = options[select.selectedIndex];
    if (chosen) set(chosen[0]);
  };
  return createElement("label", {}, label, select);
}
