import type { EmitterWebhookEventName } from "@octokit/webhooks";
import type { z } from "zod";
import { mightMention } from "../command/mention.ts";
import { hasFailed } from "../github/checks.ts";
import { toSubject } from "../github/schemas.ts";
import type { Event } from "../services/events.ts";
import { hasStateBlock } from "../thread/state-block.ts";
import * as payloads from "./payloads.ts";

const TRIGGER_LABEL = "kody";
/** As `git revert` words it. */
const revertedCommit = /(?<=This reverts commit )[0-9a-f]{40}/g;

export interface Webhook {
  /** The `X-GitHub-Event` header. */
  name: string;
  /** The `X-GitHub-Delivery` header, which a redelivery keeps. */
  id: string;
  payload: unknown;
}

type Envelope = Pick<Event, "format" | "id" | "delivery" | "receivedAt">;
type Translator = (payload: unknown, envelope: Envelope, appId: number) => Event[];

/** `translate` gets the parsed payload and the fields that all its events share. */
function inRepository<Schema extends z.ZodType<z.infer<typeof payloads.inRepository>>>(
  schema: Schema,
  translate: (
    payload: z.infer<Schema>,
    shared: Envelope & Pick<Extract<Event, { kind: "ci" }>, "repo" | "sender">,
    appId: number,
  ) => (Event | false)[],
): Translator {
  return (raw, envelope, appId) => {
    const payload = schema.parse(raw);
    const shared = { ...envelope, repo: payloads.repoOf(payload), sender: payload.sender };
    return translate(payload, shared, appId).filter((event) => event !== false);
  };
}

const stateTouched = inRepository(payloads.commentPayload, ({ issue, comment, changes, sender }, shared) => [
  comment.user.type === "Bot" &&
    sender.login !== comment.user.login &&
    hasStateBlock(changes?.body?.from ?? comment.body) && { ...shared, kind: "state-touched", number: issue.number },
]);

const pullUpdated = inRepository(payloads.pullPayload, ({ pull_request: pull }, shared) => [
  { ...shared, kind: "pull-updated", subject: toSubject(pull, true), head: pull.head.sha },
]);

const accessLost: Translator = (raw, envelope) => {
  const { action, installation, repositories_removed: removed } = payloads.installationPayload.parse(raw);
  const lost = {
    installationId: installation.id,
    repoIds: removed?.map(({ id }) => id),
    forGood: action !== "suspend",
  };
  return [{ ...envelope, ...lost, kind: "access-lost" }];
};

/** Whoever installs Kody on a whole account has not asked for all of it to be built. */
const MOST_BASELINES_AT_ONCE = 10;

const accessRestored: Translator = (raw, envelope) => {
  const { action, installation, repositories, repositories_added } = payloads.installationPayload.parse(raw);
  const listed = (action === "created" ? repositories : repositories_added) ?? [];
  const added = listed.map(({ id, full_name }) => ({ id, fullName: full_name }));
  const isFew = added.length > 0 && added.length <= MOST_BASELINES_AT_ONCE;
  return [{ ...envelope, kind: "access-restored", installationId: installation.id, ...(isFew && { added }) }];
};

const translators: Partial<Record<EmitterWebhookEventName, Translator>> = {
  "issue_comment.created": inRepository(payloads.commentPayload, ({ issue, comment }, shared, appId) => [
    mightMention(comment.body) &&
      !(comment.user.type === "Bot" && comment.performed_via_github_app?.id === appId) && {
        ...shared,
        id: `comment-${comment.id}`,
        kind: "command",
        subject: toSubject(issue),
        body: comment.body,
        association: comment.author_association,
        at: comment.created_at,
        source: { type: "comment", id: comment.id },
      },
  ]),
  "issue_comment.edited": stateTouched,
  "issue_comment.deleted": stateTouched,

  "issues.opened": inRepository(payloads.issuePayload, ({ issue, sender, changes }, shared) => [
    // A transfer opens an issue too, and its sender did not write the body, or not for this repository.
    sender.login === issue.user.login &&
      !changes?.old_issue &&
      mightMention(issue.body) && {
        ...shared,
        id: `issue-${issue.id}`,
        kind: "command",
        subject: toSubject(issue),
        body: issue.body,
        association: issue.author_association,
        at: issue.updated_at,
        source: { type: "issue" },
      },
  ]),
  "issues.labeled": inRepository(payloads.issuePayload, ({ issue, label, sender }, shared) => [
    label?.name.toLowerCase() === TRIGGER_LABEL && {
      ...shared,
      kind: "command",
      subject: toSubject(issue),
      body: "",
      // The payload gives only the association of the issue's author. Whoever can label is at least a collaborator.
      association: sender.login === issue.user.login ? issue.author_association : "COLLABORATOR",
      at: issue.updated_at,
      source: { type: "label" },
    },
  ]),
  "issues.closed": inRepository(payloads.issuePayload, ({ issue }, shared) => [
    { ...shared, kind: "closed", subject: toSubject(issue) },
  ]),

  "pull_request.opened": pullUpdated,
  "pull_request.reopened": pullUpdated,
  "pull_request.synchronize": pullUpdated,
  "pull_request.closed": inRepository(payloads.pullPayload, ({ pull_request: pull }, shared) => [
    { ...shared, kind: "closed", subject: toSubject(pull, true) },
  ]),

  // The queue's verdict on a head, whatever it is, is news for whoever waits for that commit's CI.
  "pull_request.dequeued": inRepository(payloads.pullPayload, ({ pull_request: pull }, shared) => [
    { ...shared, kind: "ci", sha: pull.head.sha, failed: false },
  ]),

  "pull_request_review.submitted": inRepository(payloads.reviewPayload, ({ pull_request: pull, review }, shared) => {
    const about = { ...shared, subject: toSubject(pull, true), association: review.author_association };
    return [
      mightMention(review.body) && {
        ...about,
        id: `review-${review.id}`,
        kind: "command",
        body: review.body,
        at: review.submitted_at,
        source: { type: "review", id: review.id, nodeId: review.node_id },
      },
      {
        ...about,
        id: `reviewed-${review.id}`,
        kind: "reviewed",
        review: { ...review, state: review.state.toLowerCase() },
      },
    ];
  }),
  "pull_request_review_comment.created": inRepository(
    payloads.inlineCommentPayload,
    ({ pull_request: pull, comment }, shared) => [
      mightMention(comment.body) && {
        ...shared,
        id: `inline-${comment.id}`,
        kind: "command",
        subject: toSubject(pull, true),
        body: comment.body,
        association: comment.author_association,
        at: comment.created_at,
        source: {
          type: "inline",
          id: comment.id,
          thread: comment.in_reply_to_id ?? comment.id,
          path: comment.path,
          line: comment.line,
        },
      },
    ],
  ),

  "check_run.completed": inRepository(payloads.checkRunPayload, ({ check_run: run }, shared, appId) => [
    run.app?.id !== appId && {
      ...shared,
      kind: "ci",
      sha: run.head_sha,
      failed: hasFailed(run.conclusion),
    },
  ]),
  "check_suite.completed": inRepository(payloads.checkSuitePayload, ({ check_suite: suite }, shared, appId) => [
    suite.app?.id !== appId && {
      ...shared,
      kind: "ci",
      sha: suite.head_sha,
      failed: hasFailed(suite.conclusion),
    },
  ]),
  status: inRepository(payloads.statusPayload, ({ sha, state }, shared) => [
    state !== "pending" && { ...shared, kind: "ci", sha, failed: hasFailed(state) },
  ]),

  push: inRepository(payloads.pushPayload, ({ ref, deleted, commits }, shared) => [
    !deleted &&
      ref === `refs/heads/${shared.repo.defaultBranch}` && {
        ...shared,
        kind: "default-branch-moved",
        reverts: commits.flatMap(({ message }) => message.match(revertedCommit) ?? []),
      },
  ]),

  "installation.deleted": accessLost,
  "installation.suspend": accessLost,
  "installation_repositories.removed": accessLost,
  "installation.created": accessRestored,
  "installation.unsuspend": accessRestored,
  "installation_repositories.added": accessRestored,
};

export const webhookNames = Object.keys(translators) as EmitterWebhookEventName[];

function translatorFor(name: string, action: unknown): Translator | undefined {
  const known = webhookNames.find(
    (candidate) => candidate === (typeof action === "string" ? `${name}.${action}` : name),
  );
  return known && translators[known];
}

export function concernsKody(name: string, action: string | null): boolean {
  return translatorFor(name, action) !== undefined;
}

/** What Kody must act on in a webhook: often nothing. Throws a `ZodError` for a payload that is not GitHub's. */
export function translate({ name, id, payload }: Webhook, appId: number): Event[] {
  const action = payload && typeof payload === "object" && "action" in payload ? payload.action : undefined;
  const envelope = { format: 1, id: `delivery-${id}`, delivery: id, receivedAt: Date.now() } as const;
  return translatorFor(name, action)?.(payload, envelope, appId) ?? [];
}
