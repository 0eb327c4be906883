import { randomUUID } from "node:crypto";
import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { signalTask } from "../runner/controls.ts";
import { journalEntrySchema } from "../runner/journal.ts";
import type { Services } from "../runner/services.ts";

const LISTED = 100;

export async function runsApi(server: FastifyInstance, services: Services): Promise<void> {
  const { runs } = services.store;
  const redacted = (value: unknown) => services.redact(JSON.stringify(value));

  async function runIn(params: unknown) {
    const run = await runs.get(z.object({ id: z.string() }).parse(params).id.replace(/\W/g, ""));
    if (run) return run;
    throw Object.assign(new Error("There is no such run."), { statusCode: 404 });
  }

  server.get("/api/runs", async (_request, reply) =>
    reply.type("application/json").send(redacted({ runs: await runs.recent(LISTED) })),
  );

  server.get("/api/runs/:id", async (request, reply) => {
    const run = await runIn(request.params);
    return reply.type("application/json").send(redacted({ run, log: await runs.journal(run.id, journalEntrySchema) }));
  });

  server.get("/api/runs/:id/patch", async (request, reply) => {
    const patch = await runs.patch((await runIn(request.params)).id);
    if (patch === undefined) return reply.code(404).send({ error: "This run has no patch." });
    return reply.type("text/plain; charset=utf-8").header("x-content-type-options", "nosniff").send(patch);
  });

  server.post("/api/runs/:id/signals/:name", async (request, reply) => {
    const run = await runIn(request.params);
    const { name } = z.object({ name: z.string() }).parse(request.params);
    await signalTask(services, run.request, { id: randomUUID(), by: "admin" }, name);
    return reply.code(202).send({ signal: name });
  });
}
