import { finished } from "node:stream";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import {
  type CallToolResult,
  CallToolResultSchema,
  ListToolsResultSchema,
  type Tool as McpTool,
} from "@modelcontextprotocol/sdk/types.js";
import { KodyError, toFailure } from "../../errors.ts";
import type { Sandbox } from "../../sandbox/types.ts";

/** Long enough for a server that is started through `npx` or `uvx` to be installed first. */
const START_TIMEOUT_MS = 120_000;
const CALL_TIMEOUT_MS = 600_000;
const MAX_PAGES = 100;
const MAX_LIST_LENGTH = 5_000_000;

export interface McpServer {
  name: string;
  command: string;
  args?: readonly string[];
  env?: Record<string, string>;
}

/**
 * One MCP server in a sandbox. If it dies, the next call starts it again. The SDK's `listTools` and `callTool` are not
 * used: they compile the server's output schemas, and would run its regular expressions on the host.
 */
export class McpConnection {
  readonly #sandbox: Pick<Sandbox, "connect">;
  readonly #server: McpServer;
  #client: Promise<Client> | undefined;

  constructor(sandbox: Pick<Sandbox, "connect">, server: McpServer) {
    this.#sandbox = sandbox;
    this.#server = server;
  }

  async listTools(): Promise<McpTool[]> {
    try {
      const client = await this.#connected();
      if (!client.getServerCapabilities()?.tools) return [];
      const tools: McpTool[] = [];
      let cursor: string | undefined;
      let length = 0;
      for (let pages = 0; pages < MAX_PAGES; pages++) {
        const page = await client.request({ method: "tools/list", params: { cursor } }, ListToolsResultSchema);
        length += JSON.stringify(page).length;
        if (length > MAX_LIST_LENGTH) throw new Error(`its list of tools has more than ${MAX_LIST_LENGTH} characters`);
        tools.push(...page.tools);
        cursor = page.nextCursor;
        if (!cursor) return tools;
      }
      throw new Error(`its list of tools has more than ${MAX_PAGES} pages`);
    } catch (cause) {
      const failure = toFailure(cause);
      if (failure.code === "sandbox") throw failure;
      throw new KodyError("profile", `The MCP server "${this.#server.name}" did not start: ${failure.message}`, {
        hint: `Check its entry under \`mcpServers\`, and that \`${this.#server.command}\` is installed where Kody runs.`,
        cause,
      });
    }
  }

  async call(name: string, input: Record<string, unknown>, signal: AbortSignal) {
    const client = await this.#connected().catch((cause) => {
      throw new Error(`The MCP server "${this.#server.name}" is down: ${toFailure(cause).message}`, { cause });
    });
    // The SDK leaves a listener on the signal that it is given, so each call gets its own.
    const options = { signal: AbortSignal.any([signal]), timeout: CALL_TIMEOUT_MS };
    const params = { name, arguments: input };
    const result = await client.request({ method: "tools/call", params }, CallToolResultSchema, options);
    if (result.isError) throw new Error(toText(result));
    return { text: toText(result), images: result.content.flatMap((part) => imageIn(part) ?? []) };
  }

  #connected(): Promise<Client> {
    this.#client ??= this.#start().catch((error) => {
      this.#client = undefined;
      throw error;
    });
    return this.#client;
  }

  async #start(): Promise<Client> {
    const { command, args = [], env } = this.#server;
    const stream = await this.#sandbox.connect([command, ...args], env);
    // Despite its name, this transport suits either side. The client's own would start the server on the host.
    const transport = new StdioServerTransport(stream, stream);
    const client = new Client({ name: "kody", version: "1" });
    client.onclose = () => {
      client.onclose = undefined;
      this.#client = undefined;
      stream.destroy();
    };
    finished(stream, { writable: false }, () => void transport.close());
    await client.connect(transport, { timeout: START_TIMEOUT_MS });
    return client;
  }
}

function imageIn(part: CallToolResult["content"][number]): Buffer | undefined {
  if (part.type === "image") return Buffer.from(part.data, "base64");
  if (part.type !== "resource" || !("blob" in part.resource)) return undefined;
  return part.resource.mimeType?.startsWith("image/") ? Buffer.from(part.resource.blob, "base64") : undefined;
}

function toText({ content, structuredContent }: CallToolResult): string {
  if (content.length === 0 && structuredContent) return JSON.stringify(structuredContent);
  const parts = content.flatMap((part) => {
    if (imageIn(part)) return [];
    if (part.type === "text") return part.text;
    if (part.type === "resource_link") return part.uri;
    if (part.type === "resource" && "text" in part.resource) return part.resource.text;
    return `[${part.type} left out: only text and images can be shown]`;
  });
  return parts.join("\n");
}
