import type { FastifyInstance, FastifyRequest } from "fastify";
import { ZodError } from "zod";
import type { Settings } from "../config/settings.ts";
import { describeIssues, KodyError } from "../errors.ts";
import type { Services } from "../services/services.ts";
import { html, page, sendHtml } from "./html.ts";

/** An answer of 4xx or 5xx whose message is meant for the reader. */
export function refusal(statusCode: number, message: string): Error {
  return Object.assign(new Error(message), { statusCode });
}

/** Every failure is answered as `{error}`, or to a browser that is opening a page, as a page. */
export function answerFailures(server: FastifyInstance, { redact }: Services): void {
  server.setErrorHandler((err: Failure, request, reply) => {
    const { status, text } = explain(err);
    if (status >= 500 && !err.statusCode) request.log.error({ err }, "a request failed");
    const problem = redact(text);
    if (!wantsPage(request)) return reply.code(status).send({ error: problem, field: err.field });
    const ways = html`<p>Go to the <a href="/">overview</a>, or <a href="/sign-in">sign in</a>.</p>`;
    return sendHtml(reply, status, page("This page cannot be shown", ways, { problem }));
  });
}

type Failure = Error & { statusCode?: number; code?: string; field?: string };

function explain(err: Failure): { status: number; text: string } {
  if (err instanceof ZodError) return { status: 400, text: describeIssues(err).join("\n") };
  if (err instanceof KodyError) return { status: err.code === "input" ? 400 : 503, text: withHint(err) };
  if (!err.statusCode) return { status: 500, text: "Kody failed to answer. Its log has the cause." };
  if (err.statusCode === 415)
    return { status: 415, text: "Send the body as JSON, with `Content-Type: application/json`." };
  const isStale = err.code?.startsWith("FST_CSRF_");
  return {
    status: err.statusCode,
    text: isStale ? "This page is out of date. Reload it, then try again." : err.message,
  };
}

export function withHint({ message, hint }: KodyError): string {
  return [message, hint].filter(Boolean).join(" ");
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
