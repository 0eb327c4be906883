import { z } from "zod";
import { oneOrMore, scalar, scalars } from "../yaml-file.ts";

const runDefaults = z
  .object({ run: z.object({ shell: scalar.optional(), "working-directory": scalar.optional() }).optional() })
  .nullish()
  .transform((defaults) => defaults?.run ?? {});

/** The defaults of the inputs of an action or a reusable workflow. */
const inputDefaults = z
  .record(z.string(), z.object({ default: z.unknown().optional() }).catch({}))
  .catch({})
  .transform((inputs) =>
    Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.default ?? ""])),
  );

export const stepSchema = z.object({
  name: scalar.default(""),
  if: scalar.optional(),
  uses: z.string().optional(),
  with: scalars,
  run: scalar.optional(),
  shell: scalar.optional(),
  env: scalars,
  "working-directory": scalar.optional(),
  "continue-on-error": scalar.default("false"),
  "timeout-minutes": scalar.optional(),
});

const container = z.union([
  scalar.transform((image) => ({ image, env: {}, ports: [] })),
  z.object({ image: scalar.default(""), env: scalars, ports: z.array(scalar).catch([]) }),
]);

export const jobSchema = z.object({
  name: scalar.default(""),
  if: scalar.optional(),
  needs: oneOrMore.default([]),
  "runs-on": z.unknown().optional(),
  environment: z.unknown().optional(),
  strategy: z.object({ matrix: z.unknown().optional() }).catch({}),
  container: container.optional(),
  services: z.record(z.string(), container).nullish(),
  env: scalars,
  defaults: runDefaults,
  steps: z.array(z.unknown()).default([]),
  uses: z.string().optional(),
  with: z.record(z.string(), z.unknown()).nullish(),
  "continue-on-error": scalar.default("false"),
  "timeout-minutes": scalar.optional(),
});

const trigger = z
  .object({
    types: oneOrMore.optional(),
    branches: oneOrMore.optional(),
    "branches-ignore": oneOrMore.optional(),
    tags: oneOrMore.optional(),
    paths: oneOrMore.optional(),
    "paths-ignore": oneOrMore.optional(),
    inputs: inputDefaults.optional(),
  })
  .catch({});

export const workflowSchema = z.object({
  name: scalar.default(""),
  on: z.preprocess(
    (on) =>
      typeof on === "string" || Array.isArray(on) ? Object.fromEntries([on].flat().map((name) => [name, {}])) : on,
    z.record(z.string(), trigger),
  ),
  env: scalars,
  defaults: runDefaults,
  jobs: z.record(z.string(), z.unknown()),
});

export const compositeSchema = z.object({
  inputs: inputDefaults,
  runs: z.object({ using: z.literal("composite"), steps: z.array(z.unknown()) }),
});

export type Step = z.output<typeof stepSchema>;
export type JobDefinition = z.output<typeof jobSchema>;
export type Workflow = z.output<typeof workflowSchema>;
