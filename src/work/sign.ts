import { isUtf8 } from "node:buffer";
import { z } from "zod";
import { hasCode, KodyError } from "../errors.ts";
import { parseCommit } from "../git/commits.ts";
import type { Commit, RunStore } from "../git/types.ts";
import { statusOf } from "../github/failure.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { breaks, type Rule } from "../github/rules.ts";
import { createCommit, createTree, EDITS_AT_ONCE, objectOf } from "../github/signing.ts";
import type { Durable } from "../runner/durable.ts";
import { ruleWords } from "../thread/wording/rules.ts";
import type { Work } from "./work.ts";

/**
 * Kody makes, checks and shows its own commits, whose ids repeat. Only at the push does GitHub make a signed copy of
 * each, which is taken only if it has the same tree and parents.
 */

const MAX_INLINE_BYTES = 2 ** 20;

/** GitHub will not give a commit that is both signed and acceptable. The message says why. */
export class CannotSign extends KodyError {
  constructor(reason: string) {
    super("github", reason);
  }
}

interface Signing {
  work: Work;
  durable: Durable;
  /** Commits that are known to be on GitHub. */
  published: (string | null | undefined)[];
  /** Those of the branch, which can rule out GitHub as the committer. */
  rules: Rule[];
}

const keyOf = (commit: string) => `signed ${commit}`;

/** The signed copy of a commit, on signed copies of its unpublished ancestors. This uploads their files. */
export async function signCommit(signing: Signing, id: string): Promise<string> {
  const { work, durable, published } = signing;
  // The mirror holds only what came from GitHub, so nobody else's commit is ever copied.
  if (published.includes(id) || (await work.mirror.has(id))) return id;
  const store = await work.store();
  const object = await durable.once(keyOf(id), z.string(), async () => {
    const commit = parseCommit(await store.run(["cat-file", "commit", id]));
    const parents: string[] = [];
    for (const parent of commit.parents) parents.push(await signCommit(signing, parent));
    return copyOnGitHub(signing, id, { ...commit, parents }).catch(ifRefused);
  });
  return store.writeCommit(object);
}

/** The id under which this step may already have pushed a commit. */
export async function pushedAs(work: Work, durable: Durable, id: string): Promise<string> {
  const object = durable.recall(keyOf(id), z.string());
  return object ? (await work.store()).writeCommit(object) : id;
}

/** Throws `CannotSign` if GitHub would not sign. It asks for a commit of nothing new, and gives its committer. */
export async function trySigning({ attempt, mirror }: Work, rules: Rule[]): Promise<string> {
  const { commit } = attempt.catalog;
  await mirror.ensure(commit);
  const empty = { tree: await mirror.treeOf(commit), parents: [commit], message: "Test signing" };
  return (await createSigned(attempt.github, empty, rules).catch(ifRefused)).committer.email;
}

function ifRefused(error: unknown): never {
  const isRefusal =
    error instanceof KodyError && !error.retryable && (statusOf(error) || hasCode(error, "push-rejected"));
  throw isRefusal ? new CannotSign(error.message) : error;
}

async function createSigned(github: RepoApi, commit: Parameters<typeof createCommit>[1], rules: Rule[]) {
  const made = await createCommit(github, commit);
  const { verification, committer } = made;
  if (!verification.verified) throw new CannotSign(ruleWords.notVerified(verification.reason));
  if (rules.some((rule) => rule.type === "committer_email_pattern" && breaks(rule, committer.email)))
    throw new CannotSign(ruleWords.committerRuledOut(committer.email));
  return made;
}

/** Gives the copy's git object. */
async function copyOnGitHub({ work, durable, rules }: Signing, id: string, commit: Commit): Promise<string> {
  const { tree, parents, message } = commit;
  const [store, { github }] = [await work.store(), work.attempt];
  // A merge differs from its last parent by the branch's own work, and from its first by all that others did.
  const base = await store.treeOf(parents.at(-1) ?? "");
  let unstage: (() => Promise<void>) | undefined;
  try {
    if (!(await sendInline(github, store, base, tree))) {
      await durable.beforeWrite();
      unstage = await store.stage(id);
      const built = await createTree(github, base, await store.treeEdits(base, tree, { recursive: false }));
      if (built !== tree) throw new CannotSign(ruleWords.copyDiffers);
    }
    const made = await createSigned(github, { tree, parents, message: message.trimEnd() }, rules);
    const object = objectOf(made) ?? (await fetchObject(work, made.sha));
    const copy = parseCommit(object);
    if (copy.tree !== tree || copy.parents.join() !== parents.join()) throw new CannotSign(ruleWords.copyDiffers);
    return object;
  } finally {
    await unstage?.().catch((err) => work.attempt.services.log.warn({ err }, "could not delete a staging ref"));
  }
}

async function fetchObject({ mirror }: Work, commit: string): Promise<string> {
  await mirror.ensure(commit);
  return mirror.run(["cat-file", "commit", commit]);
}

/** A small change of text fits in one call, which spares two pushes. Gives whether GitHub now has exactly `tree`. */
async function sendInline(github: RepoApi, store: RunStore, base: string, tree: string): Promise<boolean> {
  const edits = await store.treeEdits(base, tree, { recursive: true });
  if (edits.length > EDITS_AT_ONCE) return false;
  const ids = edits.flatMap(({ mode, id }) => (id && mode !== "160000" ? id : []));
  try {
    const blobs = await store.readBlobs(ids, MAX_INLINE_BYTES);
    if (!blobs.every((blob) => isUtf8(blob) && !blob.includes(0))) return false;
    const withText = edits.map((edit) => ({ ...edit, content: blobs[ids.indexOf(edit.id ?? "")]?.toString() }));
    // Text can arrive changed: whatever looks like a secret is masked on its way to the API.
    return (await createTree(github, base, withText)) === tree;
  } catch (error) {
    if (hasCode(error, "limit") || statusOf(error) === 422) return false;
    throw error;
  }
}
