import type { Fault } from "./classify.ts";
import type { Image, Message, ModelRequest } from "./types.ts";

/** Anthropic's published rate. Other providers count about as much, or less. */
const PIXELS_PER_TOKEN = 750;

/** Servers refuse images with any status, a 500 included, and in many words. */
const refusesImages = /image|multi-?modal|\bvision\b|content must be a string/i;

export function imagesOf(message: Message): Image[] {
  if (message.role === "tool") return message.results.flatMap(({ images = [] }) => images);
  return message.role === "user" ? (message.images ?? []) : [];
}

export function imageTokens(images: Image[] = []): number {
  return images.reduce((sum, { width, height }) => sum + Math.ceil((width * height) / PIXELS_PER_TOKEN), 0);
}

/** Whether one model takes images. Names and lists go stale, so it is sent them until it refuses. */
export class Sight {
  /** A model is `doubted` while a request that it refused for no clear reason is sent again without images. */
  private state: "untried" | "doubted" | "sees" | "blind" = "untried";
  private refusal = "";

  constructor(private readonly onBlind: (refusal: string) => void) {}

  /** The request with a line of text for each image that this model cannot be sent, and the others' base64 by id. */
  async prepare(request: ModelRequest): Promise<{ request: ModelRequest; imageData: Map<string, string> }> {
    const imageData = new Map<string, string>();
    const images = request.messages.flatMap(imagesOf);
    if (images.length === 0) return { request, imageData };
    const isBlind = this.state === "blind" || this.state === "doubted";
    for (const { id } of isBlind ? [] : images) {
      const bytes = await request.loadImage?.(id);
      if (bytes) imageData.set(id, bytes.toString("base64"));
    }

    const why = isBlind ? "you take no images, so do not guess what it shows" : "it is no longer stored";
    const split = (text: string, all: Image[] = []) => {
      const lines = all.flatMap(({ id, name }) => (imageData.has(id) ? [] : `[Image left out (${name}): ${why}.]`));
      return [[text, ...lines].join("\n"), all.filter(({ id }) => imageData.has(id))] as const;
    };
    const messages = request.messages.map((message): Message => {
      if (message.role === "assistant") return message;
      if (message.role === "user") {
        const [text, images] = split(message.text, message.images);
        return { role: "user", text, images };
      }
      const results = message.results.map((result) => {
        const [output, images] = split(result.output, result.images);
        return { ...result, output, images };
      });
      return { role: "tool", results };
    });
    return { request: { ...request, messages }, imageData };
  }

  answered(hadImages: boolean): void {
    if (hadImages) this.state = "sees";
    else if (this.state === "doubted") this.goBlind();
  }

  /** Whether the request is worth sending again without its images. */
  refused({ kind, detail }: Fault, hadImages: boolean): boolean {
    // Without them it failed as well, so they were not the cause.
    if (this.state === "doubted") this.state = "untried";
    if (!hadImages) return false;
    this.refusal = detail;
    const blamesImages = refusesImages.test(detail) && ["rejected", "outage", "unknown-model"].includes(kind);
    if (!blamesImages && !(kind === "rejected" && this.state === "untried")) return false;
    this.state = "doubted";
    return true;
  }

  private goBlind(): void {
    this.state = "blind";
    this.onBlind(this.refusal);
  }
}
