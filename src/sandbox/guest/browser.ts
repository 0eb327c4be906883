// Runs in the agent's sandbox and drives Chromium there. Each line on standard input is a visit, and gets one line back.
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { chromium, type Page } from "playwright-core";
import type { BrowserAction, Sighting, Visit } from "../browser.ts";

const VIEWPORT = { width: 1280, height: 800 };
const ACTION_MS = 5000;
/** A development server compiles a page when it is first asked for. */
const LOAD_MS = 60_000;
/** A server that was started a moment ago gets this long to listen. */
const LISTEN_MS = 20_000;
const SETTLE_MS = 2000;
const MOST_NOTES = 40;
const MAX_NOTE_LENGTH = 500;
const MAX_OUTLINE_LENGTH = 200_000;
/** Chromium calls these whatever it is told, and the thread would name them as hosts that the project lacks. */
const MAKERS_HOSTS = [
  ..."update content-autofill optimizationguide-pa safebrowsing passwordsleakcheck-pa translate"
    .split(" ")
    .map((name) => `${name}.googleapis.com`),
  ..."accounts clients2 android.clients mtalk".split(" ").map((name) => `${name}.google.com`),
  "*.gvt1.com",
];

let notes: string[] = [];
let origins = new Set<string>();
let page: Page;

function note(text: string): void {
  if (notes.length < MOST_NOTES) notes.push(text.slice(0, MAX_NOTE_LENGTH));
  else notes[MOST_NOTES] = "[more messages left out]";
}

function follow(opened: Page): void {
  page = opened;
  opened.on("console", (message) => {
    // Such a request is reported below, with its address.
    if (!message.text().startsWith("Failed to load resource")) note(`${message.type()}: ${message.text()}`);
  });
  opened.on("pageerror", (error) => note(`uncaught: ${error.stack || error.message}`));
  opened.on("requestfailed", (request) =>
    note(`${request.method()} ${request.url()}: ${request.failure()?.errorText}`),
  );
  opened.on("response", (response) => {
    const request = response.request();
    if (request.isNavigationRequest()) origins.add(new URL(response.url()).origin);
    if (response.status() >= 400 && !response.url().endsWith("/favicon.ico"))
      note(`${request.method()} ${response.url()}: HTTP ${response.status()}`);
  });
  opened.on("dialog", (dialog) => {
    note(`${dialog.type()}, accepted: ${dialog.message()}`);
    dialog.accept().catch(() => {});
  });
  opened.on("close", () => {
    page = opened.context().pages().at(-1) ?? page;
  });
  opened.on("crash", () => process.exit(1));
}

async function open(url: string): Promise<void> {
  // Or a page would keep the style sheet and the scripts that it had before the change.
  const session = await page.context().newCDPSession(page);
  await session.send("Network.enable");
  await session.send("Network.setCacheDisabled", { cacheDisabled: true });
  for (const giveUpAt = Date.now() + LISTEN_MS; ; await delay(250)) {
    const known = notes.length;
    try {
      const response = await page.goto(url, { timeout: LOAD_MS });
      // To another fragment of the same page, a browser only scrolls.
      if (!response && url.includes("#")) await page.reload({ timeout: LOAD_MS });
      return;
    } catch (error) {
      // The error page of one try may break into the next.
      if (!/ERR_CONNECTION_REFUSED|chrome-error:/.test(String(error)) || Date.now() > giveUpAt) throw error;
      notes.length = known;
    }
  }
}

async function act({ do: verb, on, value = "" }: BrowserAction): Promise<unknown> {
  const ref = on && /^\[?(?:ref=)?((?:f\d+)?e\d+)\]?$/.exec(on)?.[1];
  const target = page.locator(ref ? `aria-ref=${ref}` : on || ":focus");
  switch (verb) {
    case "click":
      return target.click();
    case "hover":
      return target.hover();
    case "fill":
      return target.fill(value);
    case "select":
      return target.selectOption(value);
    case "press":
      return on ? target.press(value) : page.keyboard.press(value);
    case "scroll":
      return on
        ? target.evaluate((element) => element.scrollIntoView())
        : page.evaluate(`scrollBy(0, ${Number(value) || VIEWPORT.height})`);
    case "wait":
      return on ? target.first().waitFor({ timeout: LISTEN_MS }) : delay(Math.min(Number(value) || 1000, LISTEN_MS));
    case "eval":
      return note(`result: ${JSON.stringify(await page.evaluate(value))}`);
  }
}

async function visit({ url, width, actions = [] }: Visit): Promise<Sighting> {
  let [doing, problem] = ["Opening the page", ""];
  try {
    if (width) await page.setViewportSize({ ...VIEWPORT, width });
    if (url) await open(url);
    for (const [index, action] of actions.entries()) {
      doing = `Action ${index + 1} (${action.do})`;
      await act(action);
    }
  } catch (error) {
    problem = `${doing} failed: ${(error instanceof Error ? error.message : String(error)).slice(0, 1500)}`;
  }
  await page.waitForLoadState("networkidle", { timeout: SETTLE_MS }).catch(() => {});
  const outline = await page.ariaSnapshot({ mode: "ai" }).catch(() => "");
  const screenshot = await page.screenshot({ animations: "disabled", timeout: LISTEN_MS }).catch(() => undefined);
  const sighting = {
    ...{ url: page.url(), problem, notes, origins: [...origins] },
    outline: outline.slice(0, MAX_OUTLINE_LENGTH),
    screenshot: screenshot?.toString("base64"),
  };
  // A page that draws nothing is stuck in a script, and would hold up whatever is opened in its place.
  if (!screenshot) await page.close().then(() => page.context().newPage());
  [notes, origins] = [[], new Set()];
  return sighting;
}

async function main(): Promise<void> {
  // Chromium's own sandbox needs user namespaces, which this one denies. Playwright leaves it off by default.
  const browser = await chromium.launch({
    executablePath: process.argv[2],
    args: [
      "--disable-gpu",
      "--disable-quic",
      `--host-resolver-rules=${MAKERS_HOSTS.map((host) => `MAP ${host} ~NOTFOUND`).join(",")}`,
    ],
  });
  browser.on("disconnected", () => process.exit(1));
  const context = await browser.newContext({ viewport: VIEWPORT, ignoreHTTPSErrors: true });
  context.setDefaultTimeout(ACTION_MS);
  await context.on("page", follow).newPage();
  for await (const line of createInterface({ input: process.stdin }))
    console.log(JSON.stringify(await visit(JSON.parse(line))));
  await browser.close();
}

main().catch((error: Error) => {
  // The line that lists Chromium's flags would crowd the cause out.
  console.log(JSON.stringify({ failure: error.message.replace(/^.*<launching>.*$/gm, "").slice(0, 1000) }));
  process.exit(1);
});
