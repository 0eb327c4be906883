import type { Browser } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { launchBrowser } from "./chromium.ts";

/**
 * One Chromium for the test file. Gives the function that opens a page with cookies of its own. The test fails if
 * that page throws, breaks its content security policy or asks for anything from another machine.
 */
export function useBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser?.close());

  return async function openPage(options = {}) {
    const context = await browser.newContext(options);
    context.setDefaultTimeout(30_000);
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
    onTestFinished(async ({ task }) => {
      if (task.result?.state === "fail")
        for (const page of context.pages()) console.log((await page.locator("body").innerText()).slice(0, 3000));
      await context.close();
      expect(problems).toEqual([]);
    });
    return context.newPage();
  };
}
