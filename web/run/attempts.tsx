import type { ComponentChildren } from "preact";
import { dollars } from "../../src/figures.ts";
import type { TranscriptEntry } from "../../src/server/api-types.ts";
import type { ComparedAttempt } from "../../src/thread/wording/attempts.ts";
import { Diff } from "../parts/diff.tsx";
import { Fold } from "../parts/fold.tsx";
import { Prose } from "../parts/prose.tsx";

type Adopted = Extract<TranscriptEntry, { type: "adopted" }>;

const outcomes: Record<ComparedAttempt["outcome"], { label: string; tone: string }> = {
  passed: { label: "Passed", tone: "good" },
  failed: { label: "Failed", tone: "bad" },
  unchanged: { label: "No change", tone: "faint" },
  blocked: { label: "Gave up", tone: "bad" },
  stopped: { label: "Stopped", tone: "bad" },
};

/** The latest comparison of the run's attempts, if it has made one. */
export function comparisonIn(entries: TranscriptEntry[]): Adopted | undefined {
  return entries.findLast((entry): entry is Adopted => entry.type === "adopted" && entry.compared !== undefined);
}

export function Attempts({ adopted: { chosen, compared, why } }: { adopted: Adopted }) {
  if (!compared) return null;
  const { attempts, review } = compared;
  const authors = attempts.filter(({ number }) => attempts.some(({ tests }) => tests.some(({ of }) => of === number)));
  const row = (label: string, cell: (attempt: ComparedAttempt) => ComponentChildren) => (
    <tr key={label}>
      <th scope="row">{label}</th>
      {attempts.map((attempt) => (
        <td key={attempt.number}>{cell(attempt) ?? "–"}</td>
      ))}
    </tr>
  );
  const gates = [...new Set(attempts.flatMap((attempt) => attempt.gates.map(({ name }) => name)))];
  return (
    <>
      <p class="choice">
        <strong>Attempt {chosen} was chosen:</strong> {why}.
      </p>
      {review && <blockquote class="choice">{review.reason}</blockquote>}
      <div class="scrolls">
        <table class="figures">
          <thead>
            <tr>
              <td />
              {attempts.map(({ number }) => (
                <th key={number}>
                  Attempt {number} {number === chosen && <span class="count">chosen</span>}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {row("Result", ({ outcome }) => toned(outcomes[outcome].label, outcomes[outcome].tone))}
            {gates.map((name) =>
              row(`Gate ${name}`, (attempt) => {
                const gate = attempt.gates.find((each) => each.name === name);
                return gate && (gate.passed ? "passes" : toned("fails", "bad"));
              }),
            )}
            {authors.map(({ number }) =>
              row(`New tests of attempt ${number}`, ({ tests }) => {
                const { verdict } = tests.find(({ of }) => of === number) ?? {};
                return verdict === "fails" ? toned(verdict, "bad") : verdict;
              }),
            )}
            {row("Files changed", ({ patch }) => patch.match(/^diff --git /gm)?.length ?? 0)}
            {row("Turns", ({ turns }) => turns)}
            {row("Cost", ({ usd }) => dollars(usd))}
          </tbody>
        </table>
      </div>
      <div>
        {attempts.map(({ number, summary, patch }) => (
          <Fold
            key={number}
            summary={
              <>
                <strong class="whole">Attempt {number}</strong>
                <span class="muted clipped">{summary.slice(0, 200)}</span>
              </>
            }
          >
            {() => (
              <>
                <Prose text={summary} />
                {patch && <Diff patch={patch} />}
              </>
            )}
          </Fold>
        ))}
      </div>
    </>
  );
}

const toned = (text: string, tone: string) => <span class={`toned ${tone}`}>{text}</span>;
