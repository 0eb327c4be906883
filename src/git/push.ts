import { KodyError } from "../errors.ts";
import { packFiles } from "./bare.ts";
import { checkId, checkRef } from "./names.ts";
import type { Git } from "./process.ts";
import { overWorkflows, transfer, transferFailure } from "./transport.ts";
import type { GitReader, Mirror, Remote } from "./types.ts";

/**
 * Git sends the whole history if every branch on the remote has moved to a commit that it lacks. Above this size,
 * asking first what the remote has is worth its extra requests.
 */
const NEGOTIATE_ABOVE_BYTES = 2 * 2 ** 20;

/** A lease that no longer holds, as git sees it before the push or the remote during it. */
const leaseBroken = /stale info|cannot lock ref.*(but expected|already exists|unable to resolve)|incorrect old value/;

/**
 * GitHub compares a new branch's workflows with those of the default branch as it is now. So a push that edits none is
 * refused too, if they have changed since its base, and goes through from a newer base.
 */
export class WorkflowsRefused extends KodyError {
  constructor(reason: string) {
    super("permission", `GitHub refused the push, since the App lacks the Workflows permission: ${reason}`, {
      hint: "Give the App read and write permission for Workflows, and accept that for the installation. Then comment `@kody retry`.",
      retryable: /due to timeout/.test(reason),
    });
  }
}

interface Ends {
  git: Git;
  store: GitReader;
  mirror: Mirror;
  remote: Remote;
  /** The ref by which the mirror knows the branch, if `remote` is not the mirror's own. */
  knownAs?: string;
}

const nameOf = (ref: string) => checkRef(ref).replace(/^refs\/heads\//, "");

export async function pushRef(
  { git, store, mirror, remote, knownAs }: Ends,
  ref: string,
  commit: string,
  expected: string | null,
): Promise<void> {
  const branch = nameOf(ref);
  // The lease below would let git rewrite history, so this check is what makes the push a fast-forward.
  if (expected !== null && !(await store.isAncestor(expected, commit))) {
    throw new KodyError("branch-moved", `Kody's commit does not build on ${short(expected)}, the tip of ${branch}.`);
  }
  const historyBytes = (await packFiles(mirror.objectsPath)).reduce((sum, { size }) => sum + size, 0);
  const result = await transfer(
    git,
    remote,
    [
      "push",
      "--porcelain",
      `--force-with-lease=${ref}:${expected ?? ""}`,
      "--",
      remote.url,
      `${checkId(commit)}:${ref}`,
    ],
    { config: { "push.negotiate": String(historyBytes > NEGOTIATE_ABOVE_BYTES) } },
  );
  const [flag, , summary = ""] =
    result.stdout
      .toString()
      .split("\n")
      .map((line) => line.split("\t"))
      .find(([, refspec]) => refspec === `${commit}:${ref}`) ?? [];
  if (result.exitCode === 0 && flag !== undefined && flag !== "!") return;
  if (!summary.includes("rejected")) throw transferFailure(`push to ${branch}`, result);

  const remoteLines = result.stderr.match(/(?<=^remote: ).*\S/gm) ?? [];
  const reason = [summary, ...remoteLines].join("\n");
  if (overWorkflows.test(reason)) throw new WorkflowsRefused(reason);

  const tip = (await mirror.fetch([knownAs ?? ref]))[knownAs ?? ref];
  // An earlier try got through, and someone has built on it since.
  if (tip !== undefined && (await store.isAncestor(commit, tip))) return;
  if ((tip ?? null) !== expected) throw new KodyError("branch-moved", describeMove(branch, expected, tip));
  throw new KodyError("push-rejected", `GitHub refused the push to ${branch}: ${reason}`, {
    retryable: leaseBroken.test(reason) || /internal server error|\(failure\)/i.test(reason),
  });
}

export async function deleteRef({ git, mirror, remote }: Ends, ref: string, expected: string): Promise<void> {
  const branch = nameOf(ref);
  const lease = `--force-with-lease=${ref}:${checkId(expected)}`;
  const result = await transfer(git, remote, ["push", lease, "--", remote.url, `:${ref}`]);
  if (result.exitCode === 0) return;
  const tip = (await mirror.fetch([ref]))[ref];
  if (tip === undefined) return;
  if (tip !== expected) throw new KodyError("branch-moved", describeMove(branch, expected, tip));
  throw transferFailure(`delete ${branch}`, result);
}

function describeMove(branch: string, expected: string | null, tip: string | undefined): string {
  if (tip === undefined) return `The branch ${branch} was deleted while Kody worked.`;
  if (expected === null) return `Someone created the branch ${branch} while Kody worked.`;
  return `The branch ${branch} moved from ${short(expected)} to ${short(tip)} while Kody worked.`;
}

function short(commit: string): string {
  return commit.slice(0, 7);
}
