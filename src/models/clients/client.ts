import type { Environment } from "../../config/environment.ts";
import { SignInError } from "../classify.ts";

/** A provider's SDK, as far as Kody uses one: it signs a request, sends it, and throws for an error's status. */
export interface Client {
  post(
    path: string,
    options: { body: object; stream: true; headers: Record<string, string>; signal: AbortSignal },
  ): { asResponse(): Promise<Response> };
}

/**
 * Retries are Kody's own, and a redirect could carry the key to another host. With `redirect: "error"`, Node's fetch
 * loses its signal at the first garbage collection, and then nothing can stop a reply.
 */
export const clientOptions = { maxRetries: 0, logLevel: "off", fetchOptions: { redirect: "manual" } } as const;

/** A cloud's SDK looks for its sign-in in the process's own variables, which lack those of `.env`. */
export function shareWithSdk(environment: Environment, names: RegExp): void {
  for (const [name, value] of Object.entries(environment)) {
    if (names.test(name) && value?.trim()) process.env[name] = value.trim();
  }
}

export function signIn<Credentials>(attempt: Promise<Credentials>): Promise<Credentials> {
  return attempt.catch((cause) => {
    throw new SignInError("The sign-in failed.", { cause });
  });
}
