import { text } from "node:stream/consumers";
import { z } from "zod";
import { KodyError, toFailure } from "../../../errors.ts";
import { duration } from "../../../figures.ts";
import { pushedAt, readCi } from "../../../github/checks.ts";
import { wasEditedAfter } from "../../../github/edits.ts";
import { isLockedOut, statusOf, tokenRefusal } from "../../../github/failure.ts";
import { findAttachments } from "../../../github/files/attachments.ts";
import { hostFiles } from "../../../github/files/hosted-files.ts";
import { openJobLog } from "../../../github/job-log.ts";
import { associationOfWriter, canWrite } from "../../../github/lookups.ts";
import { BODY_LIMIT } from "../../../github/posts.ts";
import { ensurePullRequest, getPull, setDraft } from "../../../github/pulls.ts";
import { createReview, listThreads, resolveThread } from "../../../github/reviews.ts";
import { createRedactor } from "../../../github/safe-text.ts";
import { commentSchema, fullName, userSchema } from "../../../github/schemas.ts";
import { createTransport, parseAnswer, withRetries } from "../../../github/transport.ts";
import { type Finding, note, ok } from "../../../server/health/finding.ts";
import { FORK_TITLE, pushToFork } from "./fork-push.ts";
import type { Scratch } from "./scratch.ts";

/** Something that Kody's code takes to be true of GitHub, and that GitHub's docs do not promise. */
export interface Assumption {
  claim: string;
  /** What goes wrong for users where it does not hold. */
  ifNot: string;
  /** Throws what it saw if the claim is false. A `note` says why it could not be tested here. */
  test(scratch: Scratch): Promise<Finding>;
}

export function confirm(holds: unknown, otherwise: string): asserts holds {
  if (!holds) throw new KodyError("github", otherwise);
}

/** The failure of a request that GitHub should refuse. */
async function refusalOf(request: Promise<unknown>): Promise<KodyError> {
  const failure = await request.then(() => undefined, toFailure);
  confirm(failure, "GitHub accepted it.");
  if (failure.retryable) throw failure;
  return failure;
}

async function comment({ api, issue }: Scratch, body: string) {
  const answer = await api.send("POST", `issues/${issue}/comments`, { body });
  return parseAnswer(commentSchema, answer, "a comment");
}

async function review(scratch: Scratch, { body = "A test.", line = 1 }) {
  const comments = [{ path: "probe.txt", line, side: "RIGHT" as const, body }];
  return createReview(scratch.api, (await scratch.pull()).number, { body, comments }, async () => undefined);
}

const workflow = (scratch: Scratch) => ({
  [`.github/workflows/${scratch.branchName("ci")}.yml`]:
    "on: push\npermissions: {}\njobs:\n  doctor:\n    runs-on: ubuntu-latest\n    steps:\n      - run: echo checked\n",
});

/** A feature that relies on something unproven adds it here, and a way to break it to this list's test. */
export const assumptions: Assumption[] = [
  {
    claim: "A token has a form that Kody masks",
    ifNot: "A token that reaches a log or a comment is shown.",
    async test({ api }) {
      const token = await api.remote.token({ renew: false });
      confirm(
        createRedactor([])(token) === "[redacted]",
        `A token of ${token.length} characters was not masked whole.`,
      );
      return ok(`${token.length} characters`);
    },
  },
  {
    claim: "The App can ask who may write, and who is an outside collaborator",
    ifNot: "Commands are refused.",
    async test({ api }) {
      const [admin] = await api.get("collaborators", z.array(userSchema), { permission: "admin" });
      confirm(admin, "GitHub lists no administrator.");
      confirm(await canWrite(api, admin.login), "An administrator is not said to have write permission.");
      return ok(`an administrator is ${await associationOfWriter(api, admin.login)}`);
    },
  },
  {
    claim: "The App can read a branch's rules before the branch exists",
    ifNot: "Kody learns of a rule only when its push is refused, after the model is paid.",
    async test(scratch) {
      try {
        const rules = await scratch.api.get(`rules/branches/${scratch.branchName("none")}`, z.array(z.unknown()));
        return ok(`${rules.length} apply`);
      } catch (error) {
        if (statusOf(error) === 404 || /upgrade to/i.test(String(error)))
          return note("this repository has no rulesets");
        throw error;
      }
    },
  },
  {
    claim: "What has not changed is answered with 304",
    ifNot: "Waiting for CI uses up the hourly rate limit.",
    async test({ api, base, options }) {
      const call = { method: "GET", path: `/repos/${fullName(api.repo)}/git/ref/heads/${base}` } as const;
      const [transport, token] = [createTransport(options.apiUrl), await api.remote.token({ renew: false })];
      const { etag } = await transport(call, token);
      confirm(etag, "The answer has no ETag.");
      const again = await refusalOf(transport({ ...call, headers: { "if-none-match": etag } }, token));
      confirm(statusOf(again) === 304, again.message);
      return ok("304");
    },
  },
  {
    claim: "A comment of 65,536 characters is kept as it was sent, under the App's name",
    ifNot: "Kody loses a task's state, or does not know its own comments.",
    async test(scratch) {
      const body = `A test.\n\n<!-- ${"é".repeat(BODY_LIMIT - 18)} -->`;
      const kept = await comment(scratch, body);
      confirm(kept.body === body, `GitHub kept ${kept.body.length} characters.`);
      confirm(await scratch.api.isKody(kept.user), `Its author is ${kept.user.login}.`);
      return ok(`by ${kept.user.login}`);
    },
  },
  {
    claim: "An edit of an issue can be told from a comment on it",
    ifNot: "An outsider can change an issue's text after a maintainer's command.",
    async test({ api, issue }) {
      confirm(!(await wasEditedAfter(api, issue, 0)), "An issue that nobody edited is said to be edited.");
      await api.send("PATCH", `issues/${issue}`, { body: "`kody doctor --live` opened this, and has edited it." });
      confirm(await wasEditedAfter(api, issue, 0), "An edit does not show.");
      return ok("by lastEditedAt");
    },
  },
  {
    claim: "A locked conversation takes the App's comment, or says that it is locked",
    ifNot: "A command in a locked conversation blames the App's permissions.",
    async test(scratch) {
      const lock = `issues/${scratch.issue}/lock`;
      await scratch.api.send("PUT", lock, {});
      const outcome = await comment(scratch, "A test.").catch(toFailure);
      await scratch.api.send("DELETE", lock);
      if (outcome instanceof KodyError && !isLockedOut(outcome)) throw outcome;
      return ok(outcome instanceof KodyError ? "it says so" : "it takes it");
    },
  },
  {
    claim: "Opening a pull request twice gives one",
    ifNot: "A run that is cut off as it opens its pull request fails, or opens another.",
    async test(scratch) {
      const { number, head, title } = await scratch.pull();
      const again = await ensurePullRequest(scratch.api, {
        head: head.ref,
        base: scratch.base,
        title,
        body: "",
        draft: false,
      });
      confirm(again.number === number, `GitHub opened #${again.number} beside #${number}.`);
      return ok("the second is refused");
    },
  },
  {
    claim: "The App can mark a draft as ready",
    ifNot: "A pull request stays a draft after its checks pass.",
    async test(scratch) {
      const pull = await scratch.pull();
      if (!pull.draft) return note("this repository has no drafts");
      await setDraft(scratch.api, pull, false);
      confirm(!(await getPull(scratch.api, pull.number)).draft, "It is still a draft.");
      return ok("through GraphQL");
    },
  },
  {
    claim: "A review with a comment outside the diff is refused with 422",
    ifNot: "Such a review is lost, instead of being posted with its findings in the body.",
    async test(scratch) {
      const failure = await refusalOf(review(scratch, { line: 500 }));
      confirm(statusOf(failure) === 422, failure.message);
      return ok("422");
    },
  },
  {
    claim: "A review takes 65,536 characters, and the App can resolve its thread",
    ifNot: "A long review is lost, or threads stay open after a fix.",
    async test(scratch) {
      await review(scratch, { body: `A test.\n\n<!-- ${"x".repeat(BODY_LIMIT - 18)} -->` });
      const { number } = await scratch.pull();
      const latest = async () => (await listThreads(scratch.api, number)).at(-1);
      const thread = await scratch.eventually(latest);
      confirm(thread, "GraphQL lists no thread for it.");
      await resolveThread(scratch.api, thread.nodeId);
      confirm(await scratch.eventually(async () => (await latest())?.isResolved), "The thread is still open.");
      return ok("both");
    },
  },
  {
    claim: "A pull request follows a push to its branch",
    ifNot: "A merge that follows a push gives up.",
    async test(scratch) {
      const { number, head } = await scratch.pull();
      const [sha, since] = [await scratch.commit(head.ref, { "other.txt": "two\n" }), Date.now()];
      const follows = await scratch.eventually(async () => (await getPull(scratch.api, number)).head.sha === sha);
      confirm(follows, `Its head is still the old one after ${duration(Date.now() - since)}.`);
      return ok(`after ${duration(Date.now() - since)}`);
    },
  },
  {
    claim: "A push opens a check suite for the App",
    ifNot: "Kody cannot tell that a commit was pushed after the command to merge.",
    async test(scratch) {
      const { head } = await scratch.pull();
      confirm(await scratch.eventually(() => pushedAt(scratch.api, head.sha)), "There is none.");
      return ok("with the push's time");
    },
  },
  {
    claim: "A post's HTML says where its images are",
    ifNot: "The agent is shown no screenshots from issues.",
    async test(scratch) {
      // An App cannot attach a file, so this tries an image on another site. Nothing downloads it.
      const link = "https://example.com/kody.png";
      await comment(scratch, `![A test](${link})`);
      const found = await scratch.eventually(
        async () => (await findAttachments(scratch.api, [scratch.issue], [link])).get(link)?.source,
      );
      confirm(found, "It names no address for the image.");
      return ok(`on ${new URL(found).host}`);
    },
  },
  {
    claim: "A file can be kept on a ref that is no branch",
    ifNot: "A pull request's screenshots are only on the run's page.",
    async test(scratch) {
      const { api } = scratch;
      const bytes = Buffer.from(scratch.branchName("file"));
      const { ref, commit } = await hostFiles(api, "doctor", new Map([["probe.txt", bytes]]));
      const file = await api
        .find("contents/probe.txt", z.object({ content: z.string() }), { ref: commit })
        .finally(() => api.send("DELETE", `git/${ref}`));
      confirm(file && bytes.equals(Buffer.from(file.content, "base64")), "It cannot be read back.");
      return ok("and read back");
    },
  },
  {
    claim: "Without the Workflows permission, the App cannot add a workflow",
    ifNot: "Only Kody's own guard keeps an agent's edit of a workflow from running.",
    async test(scratch) {
      if (await scratch.api.may("workflows=write")) return note("the App has that permission");
      const failure = await refusalOf(scratch.commit(scratch.branchName("ci"), workflow(scratch)));
      confirm(tokenRefusal(failure) || /workflow/i.test(failure.message), failure.message);
      return ok(`refused with ${statusOf(failure)}`);
    },
  },
  {
    claim: "The App can push to a fork whose pull request allows edits by maintainers",
    ifNot: "Work on a fork is always carried on in a new pull request, and Kody learns that only at its push.",
    async test(scratch) {
      const pull = await pushToFork(scratch);
      return pull
        ? ok(`to #${pull}`)
        : note(`no open pull request from a fork is titled "${FORK_TITLE}" and allows edits`);
    },
  },
  {
    claim: "A job's log can be read within seconds of its check's end",
    ifNot: "`fix-ci` works without the log.",
    async test(scratch) {
      const { api, options } = scratch;
      if (!(await api.may("workflows=write"))) return note("starting a job takes the Workflows permission");
      const sha = await scratch.commit(scratch.branchName("ci"), workflow(scratch));
      const hasEnded = async () =>
        (await readCi(api, sha)).checks.find((it) => it.run?.isActions && it.state !== "pending");
      const job = (await scratch.eventually(hasEnded))?.run?.id;
      if (!job) return note("no job of Actions ended in time");
      const since = Date.now();
      const log = await withRetries(async () => text(await openJobLog(api, { ...options, job })));
      confirm(log.includes("checked"), "The log lacks what the job printed.");
      return ok(`after ${duration(Date.now() - since)}`);
    },
  },
];
