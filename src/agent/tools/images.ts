import type { Image } from "../../models/types.ts";
import { IMAGE_LIMITS } from "../../sandbox/image-limits.ts";
import { looksLikeImage, UnusableImage } from "../../sandbox/images.ts";
import type { Sandbox } from "../../sandbox/types.ts";
import type { Shown, Tool } from "../types.ts";

const READ_TIMEOUT_MS = 60_000;

/** Scales an image and stores it with the run. */
export type AddImage = (name: string, bytes: Buffer, signal: AbortSignal) => Promise<Image>;

/** An image as a part of a tool's result, or a line that says why it is not. */
export async function showImage(add: AddImage, name: string, bytes: Buffer, signal: AbortSignal): Promise<Shown> {
  try {
    return { text: `${name} is an image.`, images: [await add(name, bytes, signal)] };
  } catch (error) {
    if (!(error instanceof UnusableImage)) throw error;
    return { text: `${name} is not shown: it ${error.message}.`, images: [] };
  }
}

/** The same tools, but `read` shows an image where it would call the file binary. */
export function readingImages(tools: Tool[], sandbox: () => Promise<Sandbox>, add: AddImage): Tool[] {
  const seeing = (read: Tool): Tool => ({
    ...read,
    spec: { ...read.spec, description: `${read.spec.description} Shows images too.` },
    run: (input, signal, maxOutput) =>
      read.run(input, signal, maxOutput).catch(async (error) => {
        if (!(error instanceof Error && error.message.includes(" is a binary file "))) throw error;
        const [path, maxBytes] = [String(input.path), IMAGE_LIMITS.bytes + 1];
        const options = { env: { path }, maxBytes, timeoutMs: READ_TIMEOUT_MS, signal };
        const { stdout } = await (await sandbox()).capture(`head -c ${maxBytes} < "$path"`, options);
        if (!looksLikeImage(stdout)) throw error;
        return showImage(add, path, stdout, signal);
      }),
  });
  return tools.map((tool) => (tool.spec.name === "read" ? seeing(tool) : tool));
}
