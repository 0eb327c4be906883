import { z } from "zod";
import { KodyError, toFailure } from "../../errors.ts";
import { bullets, sections } from "../../markdown.ts";
import { defineFact, fields } from "../../runner/fact.ts";
import { Halt } from "../../runner/halt.ts";
import { defineStep, type Step, type StepRun } from "../../runner/step.ts";
import { retention } from "../../store/keys.ts";
import { isLive } from "../../store/run-record.ts";

export const releaseFact = defineFact(
  "release",
  z.object({ version: z.string(), base: z.string() }),
  fields("version"),
);

export type Release = z.infer<typeof releaseFact.schema>;

/** The commit of the base branch that is released, and the notes that go with it. */
export const releasedFact = defineFact("releasedCommit", z.object({ commit: z.string(), notes: z.string() }), {
  releasedCommit: ({ commit }) => commit,
});

/** A sentence for each thing that exists or was checked so far. Every end of the run shows them. */
export const recordFact = defineFact("releaseRecord", z.array(z.string()));

/** Each becomes an item of a list, so the lines after its first are indented. */
export function recorded(run: StepRun, ...sentences: string[]): string[] {
  return [...(run.find(recordFact) ?? []), ...sentences.map((sentence) => sentence.replaceAll("\n", "\n  "))];
}

export const isDryRun = ({ args }: StepRun) => args["dry-run"] === true;

/** The run that last worked on a repository's release. It has that to itself for as long as it is live. */
const turnKind = {
  name: "release-turn",
  schema: z.object({ format: z.literal(1), run: z.string() }),
  keptMs: retention.task,
};

/** Two releases side by side would count from the same version and list the same commits. */
async function takeTurn({ id, api, services: { store } }: StepRun): Promise<void> {
  const turns = store.records(turnKind);
  for (let turn = await turns.get(api.repo.id); turn?.run !== id; ) {
    const last = turn?.run;
    const other = last === undefined ? undefined : await store.runs.get(last);
    if (other && isLive(other)) {
      throw new KodyError("input", `Another release of this repository is under way, in #${other.request.task}.`, {
        hint: "Let it end, or stop it there with `@kody cancel`. If you then still want this one, write `@kody retry`.",
      });
    }
    turn = await turns.update(api.repo.id, (now) => (now && now.run !== last ? now : { format: 1, run: id }));
  }
}

function withRecord(run: StepRun, reason: string): string {
  const record = recorded(run);
  return sections(reason, record.length > 0 && `So far:\n${bullets(record)}`);
}

/** A step that runs only in the repository's one release, and says what exists by then if it fails. */
export const defineReleaseStep: typeof defineStep = (definition) => {
  const step = defineStep(definition);
  const guarded: Step["run"] = async (run, needs, options) => {
    try {
      if (!isDryRun(run)) await takeTurn(run);
      const result = await step.run(run, needs, options);
      if (!(result instanceof Halt && "stop" in result.why)) return result;
      return new Halt({ stop: { ...result.why.stop, reason: withRecord(run, result.why.stop.reason) } });
    } catch (error) {
      if (run.signal.aborted) throw error;
      const { code, message, hint, retryable, retryAfterMs } = toFailure(error);
      throw new KodyError(code, withRecord(run, message), { hint, retryable, retryAfterMs, cause: error });
    }
  };
  return { ...step, run: guarded };
};
