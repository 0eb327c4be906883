import type { Browser } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { launchBrowser } from "./chromium.ts";
import { PATIENCE_MS } from "./patience.ts";

/**
 * One Chromium for the test file. Gives the function that opens a page with cookies of its own. The test fails if
 * that page throws, breaks its content security policy or asks for anything from another machine.
 */
export function useBrowser() {
  let browser: Browser;
  /** A new window costs Chromium a second of processor time, so a test that passes hands its own on, emptied. */
  const spare: Window[] = [];
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser?.close());

  return async function openPage({ viewport = { width: 1280, height: 720 }, ...options } = {}) {
    const isPlain = Object.keys(options).length === 0;
    const window = (isPlain && spare.pop()) || (await openWindow(browser, options));
    const { context, page, problems } = window;
    await page.setViewportSize(viewport);
    onTestFinished(async ({ task }) => {
      const hasFailed = task.result?.state === "fail";
      if (hasFailed)
        for (const page of context.pages()) console.log((await page.locator("body").innerText()).slice(0, 3000));
      if (hasFailed || !isPlain || page.isClosed()) await context.close();
      else spare.push(await emptied(window));
      expect(problems.splice(0)).toEqual([]);
    });
    return page;
  };
}

type Window = Awaited<ReturnType<typeof openWindow>>;

async function openWindow(browser: Browser, options) {
  // With no graphics card, each frame of a spinner is drawn by the processor.
  const context = await browser.newContext({ reducedMotion: "reduce", ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const problems = [];
  const isElsewhere = ({ hostname }) => !["localhost", "127.0.0.1", "[::1]"].includes(hostname);
  await context.route(isElsewhere, (route) => {
    problems.push(`asked for ${route.request().url()}`);
    return route.abort();
  });
  context.on("weberror", (thrown) => problems.push(thrown.error().stack));
  context.on("console", (message) => {
    if (/Content Security Policy/i.test(message.text())) problems.push(message.text());
  });
  return { context, page: await context.newPage(), problems };
}

async function emptied(window: Window): Promise<Window> {
  const { context, page } = window;
  for (const other of context.pages()) if (other !== page) await other.close();
  await page.unrouteAll({ behavior: "ignoreErrors" });
  // A page of no origin has no storage, and throws.
  await page.evaluate("localStorage.clear(); sessionStorage.clear()").catch(() => {});
  await page.goto("about:blank");
  await context.clearCookies();
  return window;
}
