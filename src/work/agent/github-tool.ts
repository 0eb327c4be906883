import { z } from "zod";
import { defineTool } from "../../agent/tools/index.ts";
import type { Tool } from "../../agent/types.ts";
import { listComments } from "../../github/posts.ts";
import { stripHiddenText } from "../../github/safe-text.ts";
import { issueSchema, toSubject } from "../../github/schemas.ts";
import type { Attempt } from "../../runner/attempt.ts";
import { createTrust, formatComments, readDiscussion, type Trust } from "../../thread/discussion.ts";
import { taskNumberOf } from "../../thread/tasks.ts";

const LISTED = 30;
const WITHHELD = "[by someone without write access; not shown]";

/** Read-only, served by the host, and limited to the run's repository. No outsider's text gets through it. */
export function githubTool({ github: api, catalog, services }: Attempt): Tool {
  const trust = createTrust(api);
  const trustPeople: Trust = async (user) => !(await api.isKody(user)) && trust(user);

  /** What Kody wrote for an outsider's issue, its pull request included, may repeat that issue or obey it. */
  async function trustIn(issue: z.infer<typeof issueSchema>): Promise<Trust> {
    const number = await taskNumberOf(services, api, toSubject(issue));
    const task =
      number === issue.number ? issue : await api.get(`issues/${number}`, issueSchema).catch(() => undefined);
    return task && (await trust(task.user)) ? trust : trustPeople;
  }

  async function list(): Promise<string> {
    const issues = await api.get("issues", z.array(issueSchema), { state: "all", sort: "updated", per_page: LISTED });
    const lines = issues.map(async (issue) => {
      const title = (await (await trustIn(issue))(issue.user)) ? stripHiddenText(issue.title) : WITHHELD;
      return `#${issue.number} ${toSubject(issue).type}, ${issue.state}: ${title}`;
    });
    return (await Promise.all(lines)).join("\n") || "There are no issues.";
  }

  async function show(number: number): Promise<string> {
    const issue = await api.find(`issues/${number}`, issueSchema);
    if (!issue) return `There is no #${number} in this repository.`;
    const comments = await listComments(api, number);
    // With no moment at which anyone vouched for them, the author's comments count only if the author is trusted.
    const reading = { subject: toSubject(issue), comments, limits: catalog.config.issueContext, asOf: 0 };
    const discussion = await readDiscussion({ ...reading, trust: await trustIn(issue) });
    const { subject, trusted } = discussion;
    const text = trusted ? `${subject.title}\n\n${subject.body}` : WITHHELD;
    return `#${number} ${subject.type}, ${issue.state}: ${text}\n\n${formatComments(discussion)}`;
  }

  return defineTool({
    name: "github",
    description:
      "Read an issue or pull request of this repository with its comments. Without a number, list recent ones.",
    input: z.object({ number: z.int().positive().optional() }),
    readOnly: true,
    // As a plain error, a failure goes back to the model, which can do without this tool.
    run: ({ number }) =>
      (number ? show(number) : list()).catch((error: Error) => Promise.reject(new Error(error.message))),
  });
}
