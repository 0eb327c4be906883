import { z } from "zod";
import { KodyError, toFailure } from "../../errors.ts";
import { defineFact, fields } from "../../runner/step.ts";
import { Interruption } from "../../runner/supervise.ts";
import { retention } from "../../store/keys.ts";
import { isLive } from "../../store/run-record.ts";
import { releaseWords } from "../../thread/wording/steps/release.ts";
import { defineStep, type StepContext } from "../step.ts";

export const releaseFact = defineFact(
  "release",
  z.object({ version: z.string(), base: z.string(), tagPrefix: z.string().default("v") }),
  fields("version"),
);

export type Release = z.infer<typeof releaseFact.schema>;

/** The commit of the base branch that is released, and the notes that go with it. */
export const releasedFact = defineFact("releasedCommit", z.object({ commit: z.string(), notes: z.string() }), {
  releasedCommit: ({ commit }) => commit,
});

/** A sentence for each thing that exists or was checked so far. Every end of the run shows them. */
export const recordFact = defineFact("releaseRecord", z.array(z.string()));

export const isDryRun = ({ args }: StepContext) => args["dry-run"] === true;

/** The run that last worked on a repository's release. It has that to itself for as long as it is live. */
const turnKind = {
  name: "release-turn",
  schema: z.object({ format: z.literal(1), run: z.string() }),
  keptMs: retention.task,
};

/** Two releases side by side would count from the same version and list the same commits. */
async function takeTurn({ durable: { runId: id }, github, services: { store } }: StepContext): Promise<void> {
  const turns = store.records(turnKind);
  for (let turn = await turns.get(github.repo.id); turn?.run !== id; ) {
    const last = turn?.run;
    const other = last === undefined ? undefined : await store.runs.get(last);
    if (other && isLive(other)) {
      throw releaseWords.anotherUnderWay(other.request.task);
    }
    turn = await turns.update(github.repo.id, (now) => (now && now.run !== last ? now : { format: 1, run: id }));
  }
}

/**
 * A step that runs only in the repository's one release, and says what exists by then if it fails. The `record` that
 * it gives is added to that of the steps before it.
 */
export const defineReleaseStep: typeof defineStep = (definition) => {
  const step = defineStep(definition);
  const guarded: typeof step.run = async (run, facts, options) => {
    const earlier = recordFact.schema.parse(facts.soFar ?? []);
    try {
      if (!isDryRun(run)) await takeTurn(run);
      const given = await step.run(run, facts, options);
      // Each becomes an item of a list, so the lines after its first are indented.
      const added = recordFact.schema.parse(given?.record ?? []).map((sentence) => sentence.replaceAll("\n", "\n  "));
      return { ...given, record: [...earlier, ...added] };
    } catch (error) {
      if (run.signal.aborted || error instanceof Interruption) throw error;
      const { code, message, hint, retryable, retryAfterMs } = toFailure(error);
      throw new KodyError(code, releaseWords.soFar(message, earlier), { hint, retryable, retryAfterMs, cause: error });
    }
  };
  return { ...step, uses: { ...step.uses, soFar: recordFact }, run: guarded };
};
