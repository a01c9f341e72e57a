import { deja, recall } from "../../api/wiring/bridge.js";

/** @typedef {{cwd: string, sessionManager: {getSessionId(): string}}} Context */
/** @typedef {(event: {prompt: string}, context: Context) => unknown} Handler */

/** @param {{on(event: string, handler: Handler): void}} pi */
export default function (pi) {
  /** @param {Context} context */
  const session = ({ cwd, sessionManager }) => ({ session_id: sessionManager.getSessionId(), cwd });

  pi.on("before_agent_start", ({ prompt }, context) => {
    const content = recall({ ...session(context), prompt });
    return content ? { message: { customType: "deja", content, display: false } } : undefined;
  });
  pi.on("agent_end", () => void deja(["hook-stop"], []));
  pi.on("session_compact", (_, context) => void deja(["hook-precompact"], [session(context)]));
}
