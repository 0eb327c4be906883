import { z } from "zod";
import { showImage } from "../../agent/tools/images.ts";
import { defineTool } from "../../agent/tools/index.ts";
import type { Tool } from "../../agent/types.ts";
import { cut } from "../../github/safe-text.ts";
import type { Profile } from "../../profile/types.ts";
import { parseWebUrl } from "../../sandbox/network/hosts.ts";
import { markUntrusted } from "../../thread/discussion.ts";
import type { Work } from "../work.ts";
import { asSent, writerGave } from "./addresses.ts";
import { NotOpen, type Page, readPage } from "./pages.ts";

const PART_LENGTH = 20_000;
/** Left free for the marks around a part. */
const NOTES_LENGTH = 300;
const MOST_PAGES = 30;

/**
 * Reads a page as untrusted text. The model can choose an address only on a host that its sandbox reaches anyway, so
 * this is no new way out for the repository's code. Each address is asked for once, since a count could carry some too.
 */
export function fetchTool(work: Work, profile: Profile): Tool {
  const { services, catalog, github } = work.attempt;
  const pages = new Map<string, Promise<Page>>();

  async function load(url: URL, signal: AbortSignal): Promise<Page> {
    const isGiven = await writerGave(work, profile, url).catch((error) => {
      pages.delete(asSent(url));
      throw error;
    });
    const network = { hosts: work.grants.hosts, publicHosts: catalog.config.network.hosts };
    return readPage(url, { host: services.sandboxHost, network, isGiven }, signal).catch((error) => {
      if (!(error instanceof NotOpen)) throw error;
      // Nothing went out, and a maintainer may yet give the address.
      pages.delete(asSent(url));
      throw new Error(
        isGiven
          ? "It is not at a public address, and the operator has not opened its host."
          : "Not fetched: no maintainer gave exactly this address, and it leads to a host that your sandbox does not reach.",
      );
    });
  }

  async function read(
    { url: written, offset = 0 }: { url: string; offset?: number },
    signal: AbortSignal,
    maxOutput = Number.POSITIVE_INFINITY,
  ) {
    const url = parseWebUrl(written.trim());
    if (!url) throw new Error("Give a whole http or https address.");
    const own = url.href.toLowerCase().startsWith(`${github.webUrl}/`.toLowerCase());
    const number = own && /\/(?:issues|pull)\/(\d+)/.exec(url.pathname)?.[1];
    if (number) throw new Error(`Read it with the github tool, as number ${number}.`);
    if (!pages.has(asSent(url)) && pages.size >= MOST_PAGES) throw new Error(`The limit is ${MOST_PAGES} pages.`);
    const loading = pages.get(asSent(url)) ?? load(url, signal);
    pages.set(asSent(url), loading);
    const page = await loading;

    const mark = (text: string) => markUntrusted(text, page.url.hostname, false);
    if ("image" in page) {
      const shown = await showImage(work.images.add, asSent(url), page.image, signal);
      return { ...shown, text: mark(shown.text) };
    }
    // A character may take three bytes, and a part that the loop cut would lose its middle.
    const part = cut(
      page.text.slice(offset),
      Math.max(NOTES_LENGTH, Math.min(PART_LENGTH, Math.floor((maxOutput - NOTES_LENGTH) / 3))),
    );
    const end = offset + part.length;
    const more =
      end < page.text.length ? `\n[${end} of ${page.text.length} characters. Continue with offset ${end}.]` : "";
    return mark(part.trim() ? part : "(no text here; the page may need JavaScript)") + more;
  }

  return defineTool({
    name: "fetch",
    description: "Read a web page that a maintainer linked, or on a host that the sandbox reaches.",
    input: z.object({ url: z.string(), offset: z.int().min(0).optional() }),
    readOnly: true,
    // As a plain error, a failure goes back to the model, which can do without this tool.
    run: (...given) => read(...given).catch((error: Error) => Promise.reject(new Error(error.message))),
  });
}
