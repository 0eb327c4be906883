import { RequestError } from "@octokit/request-error";
import { z } from "zod";
import { fetchConfigText } from "../../src/dispatch/repositories.ts";
import { readCi } from "../../src/github/checks.ts";
import { toGitHubFailure } from "../../src/github/failure.ts";
import { setLabel } from "../../src/github/labels.ts";
import { associationOfWriter, branchTip, canWrite } from "../../src/github/lookups.ts";
import { ensureComment, listComments } from "../../src/github/posts.ts";
import { ensurePullRequest, getPull } from "../../src/github/pulls.ts";
import { findGitHubRelease, getReleasePull, pullsBetween, taggedCommit } from "../../src/github/releases.ts";
import { RepoApi } from "../../src/github/repo-api.ts";
import { createReview, listInlineComments, listReviews } from "../../src/github/reviews.ts";
import { requiredChecks, rulesOf } from "../../src/github/rules.ts";
import { issueSchema } from "../../src/github/schemas.ts";
import { Token } from "../../src/github/tokens.ts";
import { printTable } from "../measure.ts";

export interface Recording {
  file: string;
  /** Such as `GET /repos/{owner}/{repo}`. */
  route: string;
  path: string;
  status: number;
  headers: Record<string, string>;
  body: unknown;
}

export const short = (route: string) => route.replace(" /repos/{owner}/{repo}/", " ");

const never = async () => undefined;
const comment = (api, place) => ensureComment(api, place, { text: "" }, { matches: () => false, lookFirst: false });

/** By route: the end of the path that Kody asks for, and the function of Kody's that asks. */
const readers: Record<string, [string, (api: RepoApi) => Promise<unknown>]> = {
  "GET /repos/{owner}/{repo}": ["/shop", (api) => associationOfWriter(api, "bo")],
  "GET branches/{branch}": ["shop/branches/main", (api) => requiredChecks(api, "main")],
  "GET rules/branches/{branch}": ["/main", (api) => rulesOf(api, "main")],
  "GET collaborators/{username}/permission": ["/permission", (api) => canWrite(api, "bo")],
  "GET contents/{path}": [".json", (api) => fetchConfigText(api)],
  "GET git/ref/{ref}": ["/main", (api) => branchTip(api, "main")],
  "GET git/tags/{tag_sha}": ["/v1", (api) => taggedCommit(api, "v1")],
  "GET commits/{ref}/check-runs": ["/check-runs", (api) => readCi(api, "sha")],
  "GET commits/{ref}/check-suites": ["/check-suites", (api) => readCi(api, "sha")],
  "GET commits/{ref}/status": ["/status", (api) => readCi(api, "sha")],
  "GET issues": ["/issues", (api) => api.list("issues", z.array(issueSchema))],
  "POST issues": ["/issues", (api) => api.create("issues", {}, issueSchema, never)],
  "GET issues/{issue_number}": ["/1", (api) => api.get("issues/1", issueSchema)],
  "GET issues/{issue_number}/comments": ["/comments", (api) => listComments(api, 1)],
  "POST issues/{issue_number}/comments": ["/comments", (api) => comment(api, { number: 1 })],
  "POST issues/{issue_number}/labels": ["/labels", (api) => setLabel(api, 1, { name: "kody:done" })],
  "GET pulls": ["/pulls", (api) => pullsBetween(api, { head: "a", base: "b" })],
  "POST pulls": [
    "/pulls",
    (api) => ensurePullRequest(api, { head: "a", base: "b", title: "", body: "", draft: false }),
  ],
  "GET pulls/{pull_number}": ["/1", (api) => Promise.all([getPull(api, 1), getReleasePull(api, 1)])],
  "GET pulls/{pull_number}/reviews": ["/reviews", (api) => listReviews(api, 1)],
  "POST pulls/{pull_number}/reviews": ["/reviews", (api) => createReview(api, 1, { body: "", comments: [] }, never)],
  "GET pulls/{pull_number}/comments": ["/comments", (api) => listInlineComments(api, 1)],
  "POST pulls/{pull_number}/comments/{comment_id}/replies": [
    "/replies",
    (api) => comment(api, { number: 1, inlineThread: 1 }),
  ],
  "GET releases": ["/releases", (api) => findGitHubRelease(api, "v1")],
  "GET releases/tags/{tag}": ["/v1", (api) => findGitHubRelease(api, "v1")],
};

/** Gives what Kody found wrong with the answer. The reader is stopped at any request that the recording does not answer. */
async function problemWith({ route, body }: Recording): Promise<string | undefined> {
  const [ending, read] = readers[short(route)];
  const stop = new Error("The recording does not answer this.");
  let wasAsked = false;
  async function transport({ path, query }) {
    if (!path.endsWith(ending) || query?.page > 1) return new Promise((_, reject) => setImmediate(reject, stop));
    wasAsked = true;
    return { data: body };
  }
  const connection = {
    ...{ transport, answers: new Map(), pacer: { take: async () => 0 }, redact: (text) => text },
    ...{ tokens: async () => new Token("token", {}), identity: async () => ({ login: "kody[bot]" }) },
  };
  const failure = await read(new RepoApi({ id: 1, owner: "ana", name: "shop" }, connection)).then(
    never,
    (error) => error,
  );
  if (!wasAsked) return "the reader never asked for it";
  return failure && failure !== stop ? failure.message : undefined;
}

/** An independent reading: the headers or the words say that it is a rate limit. */
function misjudges({ route, status, headers, body }: Recording): boolean {
  const message = body?.message ?? "";
  const isLimit =
    "retry-after" in headers || headers["x-ratelimit-remaining"] === "0" || /rate limit|abuse/i.test(message);
  const error = new RequestError(message, status, {
    request: { url: "", headers: {} },
    response: { status, headers, data: body },
  });
  return isLimit !== (toGitHubFailure(error, route).retryAfterMs !== undefined);
}

/** Prints, by route, how many answers Kody reads. Gives the number that it does not. */
export async function readWithKody(recordings: Recording[]): Promise<number> {
  const rows = [];
  const problems: string[] = [];
  for (const route of Object.keys(readers)) {
    // Kody asks for the contents of files, and never of a folder.
    const isAnswer = ({ status, body }) => status < 300 && !(route.includes("contents") && body?.type !== "file");
    const answers = recordings.filter((it) => short(it.route) === route && isAnswer(it));
    const before = problems.length;
    for (const recording of answers) {
      const problem = await problemWith(recording);
      if (problem) problems.push(`${recording.file}: ${problem}`);
    }
    if (answers.length > 0) rows.push([route, answers.length, answers.length - (problems.length - before)]);
  }
  const refusals = recordings.filter(({ status }) => status >= 400);
  const misjudged = refusals.filter(misjudges);
  problems.push(...misjudged.map(({ file }) => `${file}: Kody is wrong about whether this is a rate limit`));
  rows.push(["Refusals", refusals.length, refusals.length - misjudged.length]);
  const sum = (column: number) => rows.reduce((total, row) => total + row[column], 0);
  printTable([["Route", "Answers", "Read by Kody"], ...rows, ["All", sum(1), sum(2)]]);
  for (const problem of problems) console.log(problem);
  return problems.length;
}
