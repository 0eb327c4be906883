import { z } from "zod";
import { toFailure } from "../../errors.ts";
import { cleanLines, openJobLog } from "../../github/job-log.ts";
import { defineFact } from "../../runner/step.ts";
import type { Sandbox } from "../../sandbox/types.ts";
import { checked } from "../../workspace/clone.ts";
import { PLUMBING } from "../profile-files.ts";
import type { Work } from "../work.ts";

/** Of a longer log, the end is kept. */
const LOG_LIMIT = 20_000_000;

/** The jobs of GitHub Actions whose logs the agent finds in its sandbox. */
export const jobLogsFact = defineFact("jobLogs", z.array(z.number()), {});

export const jobLogPath = (job: number) => `/tmp/ci-logs/${job}.log`;

/** A log is too large for the journal, so each new sandbox gets it from GitHub again. */
export async function copyJobLogs({ attempt }: Work, scope: string, sandbox: Sandbox): Promise<void> {
  const { journal, github, services, signal } = attempt;
  const given = journal.all("step").findLast((entry) => entry.scope === scope && jobLogsFact.name in entry.gave);
  for (const job of jobLogsFact.schema.parse(given?.gave[jobLogsFact.name] ?? [])) {
    let text = "";
    try {
      for await (const line of cleanLines(
        await openJobLog(github, { apiUrl: services.settings.apiUrl, job, signal }),
      )) {
        text += `${line}\n`;
        if (text.length > 2 * LOG_LIMIT) text = text.slice(text.indexOf("\n", LOG_LIMIT) + 1);
      }
    } catch (error) {
      signal.throwIfAborted();
      text += `[The log could not be read further: ${toFailure(error).message}]\n`;
    }
    const stdin = github.redact(text);
    checked(await sandbox.capture(`install -D /dev/stdin ${jobLogPath(job)}`, { ...PLUMBING, stdin, signal }));
  }
}
