import { z } from "zod";

const partSchema = z.object({ text: z.string().optional(), image_url: z.object({ url: z.string() }).optional() });

const messageSchema = z.object({
  role: z.string(),
  content: z
    .union([z.string().transform((text) => [partSchema.parse({ text })]), z.array(partSchema)])
    .nullish()
    .transform((parts) => parts ?? []),
  tool_call_id: z.string().optional(),
  tool_calls: z
    .array(z.object({ id: z.string(), function: z.object({ name: z.string(), arguments: z.string() }) }))
    .default([]),
});

const toolSchema = z.object({ name: z.string(), description: z.string().default(""), parameters: z.unknown() });

/** A request in the Chat Completions protocol, as far as the relay shows it. */
export const requestSchema = z.object({
  model: z.string(),
  messages: z.array(messageSchema),
  tools: z.array(z.object({ function: toolSchema }).transform((tool) => tool.function)).default([]),
});

export type RelayRequest = z.infer<typeof requestSchema>;
export type RelayTool = z.infer<typeof toolSchema>;

interface Showing {
  /** As in `01/003`: the conversation, and the request in it. */
  id: string;
  /** How many of the messages the reader has already seen or written. */
  known: number;
  /** Where the relay's files lie. */
  folder: string;
}

/** What is new in a request, as text, and the files of the images that it names. */
export function showRequest({ messages, tools }: RelayRequest, { id, known, folder }: Showing) {
  const images = new Map<string, Buffer>();
  const toolOf = new Map(messages.flatMap(({ tool_calls }) => tool_calls.map((it) => [it.id, it.function.name])));
  const section = (title: string, body: string) => `======== ${title} ========\n${body}\n`;

  function showPart({ text, image_url }: z.infer<typeof partSchema>): string {
    const [, type, data = ""] = /^data:image\/(\w+);base64,(.*)$/s.exec(image_url?.url ?? "") ?? [];
    if (!type) return text ?? "";
    const file = `${folder}/${id}.image-${images.size + 1}.${type}`;
    images.set(file, Buffer.from(data, "base64"));
    return `[An image stands here. Look at ${file}]`;
  }

  const shown = messages.slice(known).map(({ role, content, tool_call_id = "", tool_calls }) => {
    const calls = tool_calls.map((call) => `@call ${call.function.name} ${call.function.arguments}`);
    const title = role === "tool" ? `result of ${toolOf.get(tool_call_id)}` : role;
    return section(title, [...content.map(showPart), ...calls].join("\n"));
  });
  const list = tools.map(
    ({ name, description, parameters }) => `${name}: ${description}\n${JSON.stringify(parameters)}`,
  );
  const head =
    known === 0
      ? [`Request ${id} opens a new conversation.\n`, section("tools", list.join("\n\n"))]
      : [`Request ${id}, as far as it is new.\n`];
  return { text: [...head, ...shown, `======== end of request ${id} ========\n`].join("\n"), images };
}
