import { createHash } from "node:crypto";
import type { Sandbox } from "../../sandbox/types.ts";
import type { Tool } from "../types.ts";
import { type AddImage, showImage } from "./images.ts";
import type { McpServer } from "./mcp-connection.ts";

const MOST_IMAGES_IN_RESULT = 5;
/** The longest tool name that every provider takes. */
const MAX_NAME_LENGTH = 64;

/**
 * Starts the servers inside the sandbox, which they end with, and gives the tools that `allow` accepts.
 * It is asked by full name: `mcp__server__tool`.
 */
export async function mcpTools(
  sandbox: Pick<Sandbox, "connect">,
  servers: readonly McpServer[],
  allow: (name: string) => boolean,
  addImage: AddImage,
): Promise<Tool[]> {
  if (servers.length === 0) return [];
  // The SDK is slow to load, and most runs never need it.
  const { McpConnection } = await import("./mcp-connection.ts");

  const toolsByServer = servers.map(async (server) => {
    const connection = new McpConnection(sandbox, server);
    return (await connection.listTools()).flatMap(({ name, description = "", inputSchema, annotations }): Tool[] => {
      const fullName = `mcp__${server.name}__${name}`;
      const { $schema: _, ...parameters } = inputSchema;
      const tool: Tool = {
        spec: { name: portable(fullName), description, parameters: { properties: {}, ...parameters } },
        readOnly: annotations?.readOnlyHint === true,
        async run(input, signal) {
          const { text, images } = await connection.call(name, input, signal);
          if (images.length === 0) return text;
          const wanted = images.slice(0, MOST_IMAGES_IN_RESULT);
          const shown = await Promise.all(
            wanted.map((bytes, at) => showImage(addImage, `${name} #${at + 1}`, bytes, signal)),
          );
          const rest = images.length > shown.length ? [`[${images.length - shown.length} more left out]`] : [];
          return {
            text: [text, ...shown.map((it) => it.text), ...rest].filter(Boolean).join("\n"),
            images: shown.flatMap((it) => it.images),
          };
        },
      };
      return allow(fullName) ? [tool] : [];
    });
  });
  // A resumed run must send the same prefix, in whatever order a server lists its tools.
  return (await Promise.all(toolsByServer)).flat().sort((a, b) => (a.spec.name < b.spec.name ? -1 : 1));
}

/** MCP allows names that providers refuse. The hash keeps apart those that had to change. */
function portable(name: string): string {
  const plain = name.replace(/[^\w-]/g, "_");
  if (plain === name && name.length <= MAX_NAME_LENGTH) return name;
  const suffix = `_${createHash("sha256").update(name).digest("hex").slice(0, 6)}`;
  return plain.slice(0, MAX_NAME_LENGTH - suffix.length) + suffix;
}
