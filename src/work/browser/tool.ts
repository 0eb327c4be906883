import { posix } from "node:path";
import { pathToFileURL } from "node:url";
import { clip } from "../../agent/text.ts";
import { showImage } from "../../agent/tools/images.ts";
import { defineTool } from "../../agent/tools/index.ts";
import type { Tool } from "../../agent/types.ts";
import { Browser, visitSchema } from "../../sandbox/browser.ts";
import { parseWebUrl } from "../../sandbox/network/hosts.ts";
import { type Sandbox, WORKSPACE_PATH } from "../../sandbox/types.ts";
import { markUntrusted } from "../../thread/discussion.ts";
import type { Work } from "../work.ts";
import { chromiumFor } from "./offer.ts";
import { handleOf } from "./screenshots.ts";

const MAX_OUTLINE_BYTES = 8000;
/** Not all of 127.0.0.0/8: the sandbox gives each outside host an address there. */
const ownHost = /^(localhost|.+\.localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]|sandbox)$/;

/** A path is a file of the checkout, and `localhost:3000` lacks only its scheme. */
function addressOf(written: string): string {
  if (/^(https?|file|about|data):/i.test(written)) return written;
  if (/^(localhost|[\d.]+|\[::1\])(:\d+|\/|$)/i.test(written)) return `http://${written}`;
  const [, path = "", rest = ""] = /^([^?#]*)(.*)$/s.exec(written) ?? [];
  return pathToFileURL(posix.resolve(WORKSPACE_PATH, path)).href + rest;
}

/** The browser, if it is of use to this agent and the worker has one. */
export async function browserTools(work: Work, scope: string, sandbox: () => Promise<Sandbox>): Promise<Tool[]> {
  const chromium = await chromiumFor(work, scope);
  return chromium ? [browserTool(work, chromium, sandbox)] : [];
}

function browserTool(work: Work, chromium: string, sandbox: () => Promise<Sandbox>): Tool {
  const browser = new Browser(chromium);
  return defineTool({
    name: "browser",
    description:
      "Chromium. Opens url (a file, or a server that you started in the background), does the actions, and shows the page, its console and a screenshot. The page stays open. Look at a page before you change it, too.",
    input: visitSchema,
    // A page's server can write files, and calls must not overlap.
    readOnly: false,
    async run({ url, ...rest }, signal) {
      if (!url && !browser.isOpen) throw new Error("No page is open. Give a url.");
      const seen = await browser.visit(await sandbox(), { ...rest, url: url && addressOf(url.trim()) }, signal);
      const report = [
        seen.problem,
        `At ${seen.url.slice(0, 500)}`,
        seen.notes.length > 0 ? `Console and network:\n${seen.notes.join("\n")}` : "The console is empty.",
        clip(seen.outline, MAX_OUTLINE_BYTES),
      ];
      const hosts = [seen.url, ...seen.origins].flatMap((address) => parseWebUrl(address)?.hostname ?? []);
      const outside = hosts.find((host) => !ownHost.test(host));
      const text = markUntrusted(report.filter(Boolean).join("\n\n"), outside ?? "", !outside);
      if (seen.problem) throw new Error(text);
      if (!seen.screenshot) return `${text}\n\nThe page is stuck, so it was closed.`;
      const shown = await showImage(work.images.add, "screenshot", Buffer.from(seen.screenshot, "base64"), signal);
      const [image] = shown.images;
      return { images: shown.images, text: `${image ? `Screenshot ${handleOf(image)}.` : shown.text} ${text}` };
    },
  });
}
