import { z } from "zod";
import type { SeenImage } from "./script.ts";
import { demand } from "./wire.ts";

const MOST_BASE64 = 5 * 2 ** 20;
const signatures: Record<string, RegExp> = {
  "image/png": /^\x89PNG/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8/,
  "image/webp": /^RIFF/,
};

const dataUrl = z
  .string()
  .regex(/^data:[\w/]+;base64,/, "Invalid image: expected a base64 data URL.")
  .transform((url) => ({ media_type: url.slice(5, url.indexOf(";")), data: url.slice(url.indexOf(",") + 1) }));

/** Each protocol's name for an image part, and where the part has its bytes. */
const parts = {
  chat: {
    type: "image_url",
    schema: z.object({ image_url: z.object({ url: dataUrl }) }).transform((it) => it.image_url.url),
  },
  responses: { type: "input_image", schema: z.object({ image_url: dataUrl }).transform((it) => it.image_url) },
  messages: {
    type: "image",
    schema: z
      .object({ source: z.object({ type: z.literal("base64"), media_type: z.string(), data: z.string() }) })
      .transform((it) => it.source),
  },
};

const holderSchema = z.object({
  role: z.string().optional(),
  content: z.unknown().optional(),
  output: z.unknown().optional(),
});

/** A request's images in order, checked as providers check them. */
export function readImages(protocol: keyof typeof parts, body: Record<string, unknown>): SeenImage[] {
  const { type, schema } = parts[protocol];
  function within(list: unknown, role: string | undefined): SeenImage[] {
    if (!Array.isArray(list)) return [];
    return list.flatMap((part) => {
      if (part?.type !== type) {
        const holder = holderSchema.parse(part);
        return within(holder.content ?? holder.output, holder.role ?? role);
      }
      demand(protocol !== "chat" || role === "user", `Image URLs are only allowed for messages with role 'user'.`);
      const { media_type, data } = schema.parse(part);
      const bytes = Buffer.from(data, "base64");
      demand(data.length <= MOST_BASE64, "image exceeds 5 MB maximum");
      demand(
        signatures[media_type]?.test(bytes.toString("latin1", 0, 8)),
        `Image does not match the provided media type ${media_type}`,
      );
      return [{ type: media_type, bytes }];
    });
  }
  return within(body.messages ?? body.input, undefined);
}
