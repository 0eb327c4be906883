import { createBullBoard } from "@bull-board/api";
import { BullMQAdapter } from "@bull-board/api/bullMQAdapter";
import { FastifyAdapter } from "@bull-board/fastify";
import type { FastifyInstance } from "fastify";
import { z } from "zod";
import type { Queues } from "../queue/queues.ts";
import type { Services } from "../services/services.ts";
import { requireAdmin, strictPolicy } from "./auth/guard.ts";
import type { Viewers } from "./auth/viewers.ts";
import { wantsPage } from "./http.ts";

const PATH = "/queues";
/** Bull Board styles its elements inline and sets a base address. Scripts stay as strict as elsewhere. */
const directives = {
  ...strictPolicy,
  styleSrc: ["'self'", "'unsafe-inline'"],
  imgSrc: ["'self'", "data:"],
  baseUri: ["'self'"],
};
/** Its page asks another host for fonts, and has no option not to. */
const outsideLinks = /<link href="https:[^>]*>/g;

/** A job leads to its run, or else to the runs of the issue or repository that its name ends in. */
function linkOf({ name, data }: { name: string; data: unknown }) {
  const run = z.object({ run: z.string().regex(/^\w+$/) }).safeParse(data).data?.run;
  if (run) return { displayText: "Open the run", href: `/runs/${run}` };
  const subject = / (\S+\/\S+)$/.exec(name)?.[1];
  return { displayText: "Show the runs", href: subject ? `/runs?${new URLSearchParams({ q: subject })}` : "/runs" };
}

/** Bull Board, for the operator. */
export async function queueBoard(server: FastifyInstance, { redact }: Services, queues: Queues, viewers: Viewers) {
  server.addHook("onRequest", requireAdmin);
  // Bull Board's own handler calls every refusal an internal error.
  server.addHook("onRoute", (route) => {
    route.errorHandler = server.errorHandler;
  });
  server.addHook("onRequest", async (request, reply) => {
    if (!wantsPage(request)) return;
    await reply.helmet({ hsts: false, contentSecurityPolicy: { useDefaults: false, directives } });
    // Its HTTP client sends this cookie's value back in a header, which the CSRF check accepts.
    const options = viewers.cookieOptions(request);
    reply.setCookie("XSRF-TOKEN", reply.generateCsrf(options), { ...options, path: PATH, httpOnly: false });
  });
  server.addHook("onSend", async (_request, _reply, payload) =>
    typeof payload === "string" ? redact(payload.replace(outsideLinks, "")) : payload,
  );

  const serverAdapter = new FastifyAdapter().setBasePath(PATH);
  createBullBoard({
    queues: [queues.intake, queues.runs].map((queue) => new BullMQAdapter(queue, { externalJobUrl: linkOf })),
    serverAdapter,
    options: { uiConfig: { boardTitle: "Kody's queues", miscLinks: [{ text: "Dashboard", url: "/" }] } },
  });
  await server.register(serverAdapter.registerPlugin(), { prefix: PATH });
}
