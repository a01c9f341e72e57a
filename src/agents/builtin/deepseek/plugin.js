import { deja, recall } from "../../api/wiring/bridge.js";

/** @typedef {{header: {id: string, cwd?: string, version: number, origin?: string}}} Session */
/** @typedef {{source?: {kind: string}, content: {text?: string}[]}} Message */
/** @typedef {{kind: string, messages: Message[]}} Decision */

/**
 * @param {{agent: {session: Session}}} step
 * @param {() => Promise<Decision>} next
 */
async function beforeStep({ agent }, next) {
  const decision = await next();
  const { id, cwd, version, origin } = agent.session.header;
  if (decision.kind !== "enter" || origin === "subagent") return decision;
  const typed = decision.messages.filter((message) => message.source?.kind === "user");
  const prompt = typed.flatMap(({ content }) => content.map(({ text }) => text ?? "")).join("\n");
  const text = prompt && recall({ session_id: id, cwd, prompt });
  if (!text) return decision;
  // Each log format refuses the other's way of naming a plugin.
  const source = version >= 4 ? { kind: "deja" } : { kind: "plugin", plugin: "deja" };
  const content = [{ type: "text", text }];
  const message = { id: crypto.randomUUID(), role: "user", content, source };
  return { ...decision, messages: [...decision.messages, message] };
}

/**
 * @param {Session} session
 * @param {{type: string}} event
 */
function onEvent({ header }, { type }) {
  if (type === "turn/end") deja(["hook-stop"], []);
  if (type === "compaction/summary") deja(["hook-precompact"], [{ session_id: header.id }]);
}

/** @param {{on(event: string, listener: Function): void}} context */
export function apply(context) {
  context.on("agent/pre-step", beforeStep);
  context.on("session/event", onEvent);
}
