import { duration } from "../../figures.ts";
import type { ProbeResult } from "../../models/index.ts";
import { type Finding, fail, ok } from "./finding.ts";

export const MODEL_FIX =
  "Name a model and give its key, at /settings or in KODY_MODEL; docs/models.md lists the providers.";

/** Has each of the operator's models make one tool call. */
export async function checkModels(models: string[], probe: (spec: string) => Promise<ProbeResult>): Promise<Finding[]> {
  if (models.length === 0) return [fail("KODY_MODEL is not set.", MODEL_FIX)];
  const results = await Promise.all(models.map((model) => probe(model)));
  return results.map((it) =>
    it.ok
      ? ok(`${it.model} made a tool call in ${duration(it.ms)}`)
      : fail(it.problem.includes(it.model) ? it.problem : `${it.model}: ${it.problem}`, it.fix),
  );
}
