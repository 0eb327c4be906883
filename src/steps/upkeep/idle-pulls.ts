import { z } from "zod";
import { count } from "../../figures.ts";
import type { CommentTarget } from "../../github/posts.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { userSchema } from "../../github/schemas.ts";
import { outcomeFact } from "../../runner/step.ts";
import { DAY_MS } from "../../store/keys.ts";
import { ownIssue } from "../../thread/say.ts";
import { bullets, sections } from "../../thread/wording/markdown.ts";
import { upkeepWords } from "../../thread/wording/steps/upkeep.ts";
import { completed, defineStep, type StepContext } from "../step.ts";

const MOST_LISTED = 100;

const pullsSchema = z.array(z.object({ number: z.number(), user: userSchema, updated_at: z.string() }));

export const reportIdlePulls = defineStep({
  name: "reportIdlePulls",
  describe: "Reports the open pull requests that have been idle for the config's `watch.staleDays`.",
  gives: { outcome: outcomeFact },
  async run(run) {
    const { staleDays } = run.config.watch;
    const idle = (await run.github.list("pulls", pullsSchema, { state: "open" }))
      .map((pull) => ({ ...pull, days: Math.floor((Date.now() - Date.parse(pull.updated_at)) / DAY_MS) }))
      .filter(({ days }) => days >= staleDays)
      .sort((a, b) => b.days - a.days || a.number - b.number);
    const subject = idle.length === 1 ? "1 pull request has" : `${idle.length || "No"} pull requests have`;
    const headline = `${subject} been idle for ${count(staleDays, "day")} or more.`;
    // GitHub shows each title beside its number. Written out, a stranger's would reach models as Kody's own words.
    const rows = idle
      .slice(0, MOST_LISTED)
      .map(({ number, user, days }) => `#${number} by ${inlineCode(user.login)}, ${count(days, "day")}`);
    const more = idle.length > MOST_LISTED && upkeepWords.longestIdle(MOST_LISTED);

    // A person who asks gets an answer. A schedule with nothing to report stays quiet.
    const place = run.request.place ?? (idle.length > 0 ? await reportIssue(run) : undefined);
    if (place) await run.thread.say("report", sections(headline, bullets(rows), more), place);
    return { outcome: completed(run, headline, { payload: { idle: idle.length } }) };
  },
});

/** The issue that the config names, else one of Kody's own. */
async function reportIssue({ github, config, services }: StepContext): Promise<CommentTarget> {
  const number = config.watch.reportIssueNumber;
  return number ? { number } : ownIssue(services, github, "stale-prs");
}
