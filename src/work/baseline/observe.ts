import { z } from "zod";
import { prepares } from "../../environment/affected.ts";
import { commandLine } from "../../environment/script.ts";
import type { Gate } from "../../environment/types.ts";
import type { Mirror } from "../../git/types.ts";
import type { Clones } from "../../workspace/index.ts";
import { type GateOptions, type GateResult, gateResultSchema, type Revision } from "../../workspace/types.ts";
import { asListing } from "./as-listing.ts";
import { JUNIT_MARK } from "./reports/compiled.ts";
import { readReport } from "./reports/index.ts";
import { reportSchema } from "./reports/report.ts";

const OUTPUT_READ = 2_000_000;
const OUTPUT_KEPT = 20_000;

export const observationSchema = gateResultSchema.extend({
  report: reportSchema.optional(),
  /** Tests that have both passed and failed on this very tree. */
  flaky: z.array(z.string()).optional(),
});

/** A gate's result, with what its output says of each test. */
export type Observation = z.infer<typeof observationSchema>;

export const resultOf = ({ report: _report, flaky: _flaky, ...result }: Observation): GateResult => result;

/** Runs gates in fresh clones, and reads the reports of those that fail or that `lists` picks. */
export async function observe(
  clones: Clones,
  revision: Revision,
  gates: Gate[],
  { lists = () => false, ...options }: GateOptions & { lists?(gate: Gate): boolean } = {},
): Promise<Observation[]> {
  const run = gates.map((gate) => ({ ...(lists(gate) ? asListing(gate) : gate), maxOutput: OUTPUT_READ }));
  return (await clones.runGates(revision, run, options)).map((result) => {
    const gate = gates.find(({ name }) => name === result.name);
    if (!gate) return result;
    const report = !result.timedOut && (!result.passed || lists(gate)) ? readReport(result.output) : undefined;
    return { ...result, command: commandLine(gate), output: shorten(result.output), ...(report && { report }) };
  });
}

/** A commit with no change on top. */
export const revisionAt = async (mirror: Mirror, commit: string): Promise<Revision> => ({
  tree: await mirror.treeOf(commit),
  parents: [commit],
});

/** Runs gates with each of them naming its tests. */
export const survey = (clones: Clones, revision: Revision, gates: Gate[]) =>
  observe(clones, revision, gates, { lists: (gate) => !prepares(gate) });

/** Errors and totals come last, so the tail gets the larger part. */
function shorten(whole: string): string {
  const [output = ""] = whole.split(`\n${JUNIT_MARK}`);
  if (output.length <= OUTPUT_KEPT) return output;
  const [head, tail] = [output.slice(0, OUTPUT_KEPT * 0.3), output.slice(-OUTPUT_KEPT * 0.7)];
  return `${head}\n[${output.length - OUTPUT_KEPT} characters left out.]\n${tail}`.toWellFormed();
}
