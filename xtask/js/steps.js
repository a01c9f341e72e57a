// Lets `cargo xtask` call a script's functions: a line `[name, argument]` in, a line of JSON out.
import { createInterface } from "node:readline";

/** @param {Record<string, (argument: any) => unknown>} steps */
export async function obey(steps) {
  for await (const line of createInterface(process.stdin)) {
    const [name, argument] = JSON.parse(line);
    try {
      const step = steps[name];
      if (!step) throw new Error("no such step");
      console.log(JSON.stringify({ result: await step(argument) }));
    } catch (error) {
      console.log(JSON.stringify({ error: String(error) }));
    }
  }
}
