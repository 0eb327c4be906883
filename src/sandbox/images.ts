import { createRequire } from "node:module";
import { z } from "zod";
import { packagePath } from "../paths.ts";
import { runAlone } from "./alone.ts";
import { IMAGE_LIMITS } from "./image-limits.ts";
import type { SandboxHost } from "./types.ts";

const TIMEOUT_MS = 30_000;

const side = z.int().min(1).max(IMAGE_LIMITS.side);
const sizeSchema = z.object({ type: z.enum(["image/png", "image/jpeg"]), width: side, height: side });

export type ScaledImage = z.infer<typeof sizeSchema> & { bytes: Buffer };

/** Says why an image cannot be shown, in words that follow "it". */
export class UnusableImage extends Error {}

/** PNG, JPEG, GIF, WebP, TIFF or AVIF, by the first bytes. */
export function looksLikeImage(bytes: Buffer): boolean {
  return /^(\x89PNG|\xff\xd8\xff|GIF8|RIFF.{4}WEBP|II\*\0|MM\0\*|.{4}ftypavi[fs])/s.test(
    bytes.toString("latin1", 0, 12),
  );
}

/** Makes a PNG or JPEG that every provider takes. Image decoders have a long record of memory faults, so it runs alone. */
export async function scaleImage(host: SandboxHost, bytes: Buffer, signal: AbortSignal): Promise<ScaledImage> {
  if (bytes.length > IMAGE_LIMITS.bytes) throw new UnusableImage(`is larger than ${IMAGE_LIMITS.bytes / 2 ** 20} MB`);
  const { exitCode, timedOut, stdout, stderr } = await runAlone(host, {
    script: "scale-image.cjs",
    library: createRequire(packagePath("package.json")).resolve("sharp"),
    stdin: bytes,
    timeoutMs: TIMEOUT_MS,
    maxBytes: 2 * IMAGE_LIMITS.scaledBytes,
    signal,
  });
  if (exitCode !== 0) throw timedOut ? new UnusableImage("takes too long to decode") : explain(stderr);
  return { ...sizeSchema.parse(JSON.parse(stderr.trim().split("\n").at(-1) ?? "")), bytes: stdout };
}

/** The decoder's own words may quote the file, so they are not passed on. */
function explain(stderr: string): UnusableImage {
  if (stderr.includes("pixel limit")) return new UnusableImage(`has more than ${IMAGE_LIMITS.pixels / 1e6} megapixels`);
  if (/Could not load the "sharp"|MODULE_NOT_FOUND/.test(stderr))
    return new UnusableImage("cannot be decoded here: install Kody with its optional dependencies");
  return new UnusableImage(/unsupported image format|is empty/i.test(stderr) ? "is not an image" : "is damaged");
}
