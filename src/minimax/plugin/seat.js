// Adds the settings card to DSH's page: under Settings, and on this plugin's pages in the plugin manager.

import { mountCard, styledRootOf } from "./card.js";
import { createElement, paragraph, problemNotice, row } from "./elements.js";
import { ask } from "./requests.js";
import { say } from "./words.js";

window.__ModuleLoader__.load({
  id: "deja-minimax",
  factory(load) {
    const react = load("react");

    /**
     * Fetches the routes and shows the card in `host`. Returns a function that stops its polling.
     * @type {(host: HTMLElement) => () => void}
     */
    function mount(host) {
      const unmounted = new AbortController();
      async function load() {
        const root = styledRootOf(host);
        root.replaceChildren(paragraph("small", say("loading")));
        const { value: routes, problem } = await ask("/plugins/deja-minimax/routes", { cancel: unmounted.signal });
        if (unmounted.signal.aborted) return;
        if (!problem) return void (unmounted.signal.onabort = mountCard(host, routes));
        const retry = createElement("button", { onclick: load }, say("retry"));
        root.replaceChildren(createElement("section", {}, problemNotice(problem), row(retry)));
      }
      load();
      return () => unmounted.abort();
    }

    /**
     * The React component that hosts the card. The summary view shows only a description.
     * @param {{view?: string}} properties
     */
    function Card({ view }) {
      const ref = react.useRef(null);
      react.useEffect(() => (ref.current ? mount(ref.current) : undefined), [view]);
      return view === "summary" ? say("about") : react.createElement("div", { ref });
    }

    const placements = [
      { name: "settings.section", id: "minimax", order: 460, label: () => "MiniMax" },
      { name: "plugins.bundle.config", key: "deja-minimax" },
      { name: "plugins.row.config", key: "deja-minimax#llm-minimax" },
    ];
    return {
      inject: ["slots"],
      apply({ slots }) {
        // DSH never calls back for a slot that its release lacks, so all of them can be listed.
        for (const placement of placements) slots.inject(placement.name, () => slots.register(placement, Card));
      },
    };
  },
});
