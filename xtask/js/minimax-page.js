// The clicks in DSH's page and in the MiniMax card.
import { join } from "node:path";
import { home, launch } from "./harness.js";
import { obey } from "./steps.js";

const browser = await launch();
const page = await browser.newPage({ locale: "en-US", viewport: { width: 1280, height: 1000 } });
page.setDefaultTimeout(60_000);
await page.route(
  (url) => url.hostname !== "127.0.0.1",
  (route) => route.abort(),
);
/** @type {string[]} */
const errors = [];
page.on("pageerror", (error) => errors.push(String(error)));
page.on("dialog", (dialog) => errors.push(dialog.message()));

/** @param {string} name */
const button = (name) => page.getByRole("button", { name, exact: true }).last();
/** @param {string} what */
const choice = (what) => page.getByLabel(`${what}: MiniMax-M3`, { exact: true });
// DSH opens with a notice.
await page.addLocatorHandler(page.getByRole("dialog", { name: /Notice/ }), () => button("Continue").click());
// DSH asks for an API key when it has no usable model.
await page.addLocatorHandler(page.getByRole("dialog", { name: /Add an API key/ }), () => button("Configure later").click());
const picker = page.getByRole("button", { name: /^Select model/ });
const openPicker = () => picker.click().then(() => page.getByRole("menuitem", { name: /^Model/ }).click());
const lastModel = page.locator('[id="enable MiniMax-M2.7-highspeed"]');

/** @type {Record<string, (argument: any) => Promise<unknown>>} */
const steps = {
  open: async (address) => void (await page.goto(address)),
  click: (name) => button(name).click(),
  // A pattern, since letter case must count: "Signed in" is also in "Not signed in".
  see: (text) => page.getByText(new RegExp(text.replace(/\W/g, "\\$&"))).filter({ visible: true }).first().waitFor(),
  errors: async () => errors,
  chooseWorkspace: async (name) => {
    for (const label of ["Choose workspace", name, "Open"]) await button(label).click();
  },
  listModels: async () => {
    await openPicker();
    const models = page.getByRole("group", { name: "MiniMax Code" }).getByRole("menuitemradio");
    await models.first().waitFor();
    const names = await models.allInnerTexts();
    await picker.click();
    return names;
  },
  pickModel: async (name) => {
    await openPicker();
    await page.getByRole("menuitemradio", { name, exact: true }).click();
  },
  send: async (text) => {
    await page.getByRole("textbox").last().fill(text);
    await button("Send message").click();
  },
  choose: async () => {
    await choice("Context").selectOption({ label: "1M" });
    await choice("Images").selectOption({ label: "off" });
    await lastModel.uncheck();
    await page.getByText("Saving…").first().waitFor({ state: "detached" });
  },
  turnOff: (name) => page.getByRole("checkbox", { name, exact: true }).uncheck(),
  countButtons: (name) => page.getByRole("button", { name, exact: true }).count(),
  reload: async () => void (await page.reload()),
  choices: async () => [
    await choice("Context").inputValue(),
    await choice("Images").inputValue(),
    await lastModel.isChecked(),
  ],
  // From outside the page, and so without its cookies.
  post: async ({ url, headers }) => {
    const request = { method: "POST", headers: { "content-type": "application/json", ...headers }, body: "{}" };
    return (await fetch(new URL(url, page.url()), request)).status;
  },
};

/** @type {(step: (argument: any) => Promise<unknown>) => (argument: any) => Promise<unknown>} */
const explained = (step) => (argument) =>
  step(argument).catch(async (error) => {
    await page.screenshot({ path: join(home, "page.png") });
    throw new Error(`${error}\n${await page.locator("body").ariaSnapshot()}`);
  });

await obey(Object.fromEntries(Object.entries(steps).map(([name, step]) => [name, explained(step)])));
await browser.close();
