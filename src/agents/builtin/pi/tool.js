import { deja } from "../../api/wiring/bridge.js";

/** @typedef {{name: string, description: string, inputSchema: unknown}} Tool */
/** @typedef {{tools?: Tool[], content?: {text: string}[], isError?: boolean}} Result */

/**
 * pi has no MCP client, so each request starts the server for itself.
 * @param {string} method
 * @param {unknown} params
 * @param {string} [cwd]
 * @returns {{result?: Result, error?: {message: string}}}
 */
function ask(method, params, cwd) {
  const messages = [
    { id: 1, method: "initialize" },
    { method: "notifications/initialized" },
    { id: 2, method, params },
  ].map((message) => ({ jsonrpc: "2.0", ...message }));
  // The first search may have a whole history to index.
  const replies = deja(["mcp"], messages, { cwd, timeout: 120000 }).split("\n");
  try {
    return replies.map((line) => JSON.parse(line)).find((reply) => reply.id === 2) ?? {};
  } catch {
    return {};
  }
}

/** @param {{registerTool(tool: unknown): void}} pi */
export default function (pi) {
  for (const { name, description, inputSchema } of ask("tools/list", {}).result?.tools ?? []) {
    pi.registerTool({
      name,
      label: name,
      description,
      parameters: inputSchema,
      /** @type {(...args: [string, unknown, unknown, unknown, {cwd: string}]) => Promise<unknown>} */
      execute: async (_id, args, _signal, _update, { cwd }) => {
        const { result, error } = ask("tools/call", { name, arguments: args }, cwd);
        if (!result || result.isError) {
          throw new Error(error?.message ?? result?.content?.[0]?.text ?? "deja did not answer");
        }
        return { content: result.content, details: {} };
      },
    });
  }
}
