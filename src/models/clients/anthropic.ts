import Anthropic from "@anthropic-ai/sdk";
import type { Endpoint } from "../endpoints.ts";
import { type Client, clientOptions } from "./client.ts";

export const anthropicOptions = { ...clientOptions, streamIdleTimeout: null, openTelemetry: false } as const;

/** The SDK would send the process's ANTHROPIC_CUSTOM_HEADERS to any host, and has no option against it. */
export function withoutAmbientHeaders(client: Client): Client {
  (client as unknown as { _options: { defaultHeaders: unknown } })._options.defaultHeaders = undefined;
  return client;
}

export function connect({ baseURL, apiKey }: Endpoint): Client {
  return withoutAmbientHeaders(new Anthropic({ ...anthropicOptions, baseURL, apiKey }));
}
