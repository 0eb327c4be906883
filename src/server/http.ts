import type { FastifyInstance, FastifyRequest } from "fastify";
import { ZodError } from "zod";
import type { Settings } from "../config/settings.ts";
import { describeIssues, KodyError } from "../errors.ts";
import type { Services } from "../runner/services.ts";

/** An answer of 4xx or 5xx whose message is meant for the reader. */
export function refusal(statusCode: number, message: string): Error {
  return Object.assign(new Error(message), { statusCode });
}

/** Every failure is answered as `{error}`. */
export function answerFailures(server: FastifyInstance, { redact }: Services): void {
  server.setErrorHandler((err: Error & { statusCode?: number }, request, reply) => {
    const answer = (status: number, text: string) => reply.code(status).send({ error: redact(text) });
    if (err instanceof ZodError) return answer(400, describeIssues(err).join("\n"));
    if (err.statusCode) return answer(err.statusCode, err.message);
    request.log.error({ err }, "a request failed");
    if (!(err instanceof KodyError)) return answer(500, "Kody failed to answer. Its log has the cause.");
    return answer(err.code === "input" ? 400 : 503, [err.message, err.hint].filter(Boolean).join(" "));
  });
}

/** The address by which this request's sender knows Kody. Behind a proxy, the request itself says `http`. */
export function originOf(request: FastifyRequest, { publicUrl }: Settings): string {
  const isPublic = publicUrl && (new URL(publicUrl).host === request.host || request.headers["x-forwarded-proto"]);
  return isPublic ? publicUrl : `http://${request.host}`;
}

export function wantsPage(request: FastifyRequest): boolean {
  return (
    request.method === "GET" && !request.url.startsWith("/api/") && /text\/html/.test(request.headers.accept ?? "")
  );
}
