import { z } from "zod";
import { defineTool } from "../../agent/tools/index.ts";
import type { Shown, Tool } from "../../agent/types.ts";
import { stripHiddenText } from "../../github/safe-text.ts";
import { issueSchema, toSubject } from "../../github/schemas.ts";
import { searchIssues } from "../../github/search.ts";
import { createTrust, formatComments, markUntrusted, shownParts } from "../../thread/discussion.ts";
import { snapshotOf } from "../../thread/snapshot.ts";
import { isOutsidersTask, readOther, writersLinks } from "../context/linked.ts";
import { threadAsSeen } from "../context/read.ts";
import { attachedImages } from "../images/attached.ts";
import type { Work } from "../work.ts";

const LISTED = 30;
const FOUND_OF_EACH_KIND = 10;
const WITHHELD = "[by someone without write access; not shown]";

/**
 * Read-only, served by the host, and limited to the run's repository. In a public one, an outsider's thread is shown
 * only if a writer links to it or has answered it.
 */
export function githubTool(work: Work): Tool {
  const { attempt } = work;
  const { github: api, request, services } = attempt;
  const trust = createTrust(api);

  /** A list shows no outsider's title in a public repository, so that looking at one never calls for an approval. */
  async function titleOf(issue: z.infer<typeof issueSchema>): Promise<string> {
    const isKodys = await api.isKody(issue.user);
    const trusted = isKodys ? !(await isOutsidersTask(attempt, toSubject(issue), trust)) : await trust(issue.user);
    if (!trusted && !request.repo.private) return WITHHELD;
    return markUntrusted(stripHiddenText(issue.title), issue.user.login, trusted).replaceAll("\n", "");
  }

  async function describe(issues: z.infer<typeof issueSchema>[]): Promise<string> {
    const lines = issues.map(
      async (issue) => `#${issue.number} ${toSubject(issue).type}, ${issue.state}: ${await titleOf(issue)}`,
    );
    return (await Promise.all(lines)).join("\n") || "None found.";
  }

  async function list(): Promise<string> {
    return describe(await api.get("issues", z.array(issueSchema), { state: "all", sort: "updated", per_page: LISTED }));
  }

  async function search(query: string): Promise<string> {
    const { issues, hasMore } = await searchIssues(api, query, FOUND_OF_EACH_KIND);
    return (await describe(issues)) + (hasMore ? "\n[More match. Narrow the query.]" : "");
  }

  async function isLinked(number: number): Promise<boolean> {
    if (number === request.task || number === request.place?.number) return true;
    const threads = [
      await snapshotOf(services, attempt.id),
      request.task > 0 ? await threadAsSeen(attempt, request.task) : undefined,
    ];
    return threads.some((thread) => writersLinks(attempt, thread).some((link) => link.number === number));
  }

  async function show(number: number): Promise<string> {
    const issue = await api.find(`issues/${number}`, issueSchema);
    if (!issue) return `There is no #${number} in this repository.`;
    const heading = `#${number} ${toSubject(issue).type}, ${issue.state}:`;
    const thread = await readOther(attempt, number, trust);
    if (!thread) return `${heading} [edited since the command was given; not shown]`;
    const isAnswered = thread.byKody || thread.comments.some(({ trusted, byKody }) => trusted && !byKody);
    if (!thread.trusted && !request.repo.private && !isAnswered && !(await isLinked(number)))
      return `${heading} ${WITHHELD}`;
    return `${heading} ${shownParts.title(thread)}\n\n${shownParts.body(thread)}\n\n${formatComments(thread)}`;
  }

  async function showWithImages(number: number, signal: AbortSignal): Promise<string | Shown> {
    const text = await show(number);
    const attached = await attachedImages(work, { text, threads: [number] }, signal);
    return attached ? { ...attached, text: `${text}\n\n${attached.text}` } : text;
  }

  return defineTool({
    name: "github",
    description:
      "Read an issue or pull request of this repository by number, or search them with a query in GitHub's syntax. With neither, list recent ones.",
    input: z.object({ number: z.int().min(0).optional(), query: z.string().trim().optional() }),
    readOnly: true,
    // As a plain error, a failure goes back to the model, which can do without this tool.
    run: ({ number, query }, signal) =>
      (number ? showWithImages(number, signal) : query ? search(query) : list()).catch((error: Error) =>
        Promise.reject(new Error(error.message)),
      ),
  });
}
