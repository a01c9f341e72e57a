import { deja, recall } from "../../api/wiring/bridge.js";

/** @typedef {{id: string, type: string, text?: string, synthetic?: boolean}} Part */
/** @typedef {{sessionID?: string, info?: {id: string, parentID?: string}}} Properties */

/** @param {{directory: string}} project */
export const DejaPlugin = async ({ directory }) => {
  /** @type {Set<string>} */
  const subagents = new Set();
  return {
    /**
     * @param {unknown} _input
     * @param {{message: {id: string, sessionID: string}, parts: Part[]}} output
     */
    "chat.message": async (_input, { message, parts }) => {
      const last = parts.at(-1);
      if (!last || subagents.has(message.sessionID)) return;
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      const prompt = typed.map((part) => part.text).join("\n");
      const text = recall({ session_id: message.sessionID, cwd: directory, prompt });
      const owner = { sessionID: message.sessionID, messageID: message.id };
      // Parts are ordered by id.
      if (text) parts.push({ ...owner, id: `${last.id}d`, type: "text", synthetic: true, text });
    },

    /** @param {{event: {type: string, properties: Properties}}} input */
    event: async ({ event: { type, properties } }) => {
      const event = { session_id: properties?.sessionID };
      if (type === "session.created" && properties.info?.parentID) {
        subagents.add(properties.info.id);
      } else if (type === "session.idle") {
        deja(["hook-stop"], [event]);
      } else if (type === "session.compacted") {
        deja(["hook-precompact"], [event]);
      }
    },
  };
};
