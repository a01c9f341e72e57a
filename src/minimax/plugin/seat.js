// Seats the card in DSH's page: under Settings, and on this plugin's pages in the plugin manager.

import { ask, messageOf, mountCard } from "./card.js";
import { say } from "./words.js";

window.__ModuleLoader__.load({
  id: "deja-minimax",
  factory(load) {
    const react = load("react");

    /** @type {(host: HTMLElement) => () => void} */
    function mount(host) {
      const mounted = ask("/plugins/deja-minimax/routes").then(
        (routes) => mountCard(host, routes),
        (error) => void (host.textContent = messageOf(error)),
      );
      return () => void mounted.then((stop) => stop?.());
    }

    /** @param {{view?: string}} properties */
    function Card({ view }) {
      const ref = react.useRef(null);
      react.useEffect(() => (ref.current ? mount(ref.current) : undefined), [view]);
      return view === "summary" ? say("about") : react.createElement("div", { ref });
    }

    const seats = [
      { name: "settings.section", id: "minimax", order: 460, label: () => "MiniMax" },
      { name: "plugins.bundle.config", key: "deja-minimax" },
      { name: "plugins.row.config", key: "deja-minimax#llm-minimax" },
    ];
    return {
      inject: ["slots"],
      apply({ slots }) {
        // A slot that this release lacks is never announced.
        for (const seat of seats) slots.inject(seat.name, () => slots.register(seat, Card));
      },
    };
  },
});
