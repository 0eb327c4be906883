import OpenAI, { APIError } from "openai";
import type { Endpoint } from "../targets.ts";
import { clientOptions } from "./adapter.ts";

export class OpenAIClient extends OpenAI {
  constructor({ baseURL, apiKey }: Endpoint) {
    // Left undefined, each of these is read from the process's OPENAI_* variables and sent to any host.
    super({ ...clientOptions, baseURL, apiKey, adminAPIKey: null, organization: null, project: null });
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
