import { z } from "zod";
import { toFailure } from "../../errors.ts";
import { count } from "../../figures.ts";
import type { Check } from "../../github/checks.ts";
import { openJobLog } from "../../github/job-log.ts";
import { textSchema } from "../../github/schemas.ts";
import { withRetries } from "../../github/transport.ts";
import { markUntrusted } from "../../thread/discussion.ts";
import { sections } from "../../thread/wording/markdown.ts";
import { ciWords } from "../../thread/wording/steps/ci.ts";
import { jobLogPath } from "../../work/agent/job-logs.ts";
import type { StepContext } from "../step.ts";
import { excerptLog } from "./log-excerpt.ts";

/** A matrix of jobs mostly fails in one way, so the first few say all that there is to know. */
const CHECKS_IN_DETAIL = 6;
const CHECKS_NAMED = 50;
const LOGS_LIMIT = 30_000;
const NOTES_LIMIT = 3000;

const annotationSchema = z.object({
  path: z.string(),
  start_line: z.number(),
  annotation_level: textSchema,
  message: textSchema,
});

export function jobsShown(failed: Check[]): number[] {
  return failed.slice(0, CHECKS_IN_DETAIL).flatMap(({ run }) => (run?.isActions ? run.id : []));
}

/** What the agent reads about failed checks. Anything that the code under test prints ends up here, so it is data. */
export async function describeFailedChecks(run: StepContext, failed: Check[]): Promise<string> {
  const [shown, rest] = [failed.slice(0, CHECKS_IN_DETAIL), failed.slice(CHECKS_IN_DETAIL)];
  const logLimit = LOGS_LIMIT / Math.max(1, shown.filter((check) => check.run?.isActions).length);
  const details = await Promise.all(
    shown.map(async (check) => {
      const [annotations, log] = await Promise.all([annotationsOf(run, check), logOf(run, check, logLimit)]);
      return sections(`## ${check.name}\n${check.url}`.trim(), check.report.slice(0, NOTES_LIMIT), annotations, log);
    }),
  );
  const names = rest.slice(0, CHECKS_NAMED).map(({ name }) => name);
  const more = rest.length > 0 && `## Not shown: ${count(rest.length, "more failed check")}\n${names.join("\n")}`;
  return markUntrusted(run.github.redact(sections(...details, more)), "CI", false);
}

async function annotationsOf({ github }: StepContext, { run }: Check): Promise<string> {
  if (!run?.annotations) return "";
  const annotations = await github.get(`check-runs/${run.id}/annotations`, z.array(annotationSchema), {
    per_page: 100,
  });
  return annotations
    .filter(({ annotation_level }) => annotation_level === "failure")
    .map(({ path, start_line, message }) => `${path}:${start_line}: ${message}`)
    .join("\n")
    .slice(0, NOTES_LIMIT);
}

/** Logs expire and can be deleted. The agent may still reproduce the failure, so their loss is told and not thrown. */
async function logOf({ github, services, signal, thread }: StepContext, { name, run }: Check, limit: number) {
  if (!run?.isActions) return "Kody cannot read this check's log, as it is not a job of GitHub Actions.";
  const source = { apiUrl: services.settings.apiUrl, job: run.id, signal };
  try {
    const excerpt = await withRetries(async () => excerptLog(await openJobLog(github, source), limit));
    return `${excerpt}\n[The whole log is ${jobLogPath(run.id)}.]`;
  } catch (error) {
    signal.throwIfAborted();
    const notice = ciWords.logUnread(name, toFailure(error).message);
    thread.progress.notice(notice);
    return notice;
  }
}
