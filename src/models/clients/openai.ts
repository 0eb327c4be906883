import OpenAI, { APIError, type ClientOptions } from "openai";
import type { Endpoint } from "../endpoints.ts";
import { type Client, clientOptions } from "./client.ts";

export class OpenAIClient extends OpenAI {
  constructor(options: Pick<ClientOptions, "baseURL" | "apiKey" | "provider">) {
    // Left undefined, each of these is read from the process's OPENAI_* variables and sent to any host.
    super({ ...clientOptions, ...options, adminAPIKey: null, organization: null, project: null });
    // So is OPENAI_CUSTOM_HEADERS, which has no option.
    this._options.defaultHeaders = undefined;
  }

  /** The SDK keeps only a body's `error` key, which loses Mistral's flat errors and Gemini's arrays. */
  protected override makeStatusError(
    status: number,
    body: object | undefined,
    text: string | undefined,
    headers: Headers,
  ) {
    return new APIError(status, body ?? { message: text }, text, headers);
  }
}

export const connect = ({ baseURL, apiKey }: Endpoint): Client => new OpenAIClient({ baseURL, apiKey });
