import { KodyError } from "../errors.ts";
import { type Git, type GitOptions, type GitResult, gitFailure } from "./process.ts";
import type { Remote } from "./types.ts";

/** The first fetch of a large repository is slow. A stalled one is caught much sooner, by its speed. */
const TRANSFER_TIMEOUT_MS = 60 * 60_000;

const badToken = /could not read Username|Authentication failed|returned error: 401|HTTP 401/;
/** GitHub answers 404 where a token may not see a repository. */
const noAccess = /returned error: 40[34]|HTTP 40[34]|repository '.*' not found/;
/** Only a token without the Workflows permission has its pushes searched for workflows, which can also time out. */
export const overWorkflows = /refusing to allow .* workflow|Unable to determine if workflow/;
const noSuchObject = /not our ref|unadvertised object|no such remote ref/;

const lacksPermission = ({ stdout, stderr }: GitResult) =>
  /returned error: 403|HTTP 403/.test(stderr) || overWorkflows.test(stdout.toString());

/** Runs a git command that talks to the remote. It resolves whatever the exit code, with the token out of the text. */
export async function transfer(git: Git, remote: Remote, args: string[], options: GitOptions = {}): Promise<GitResult> {
  async function attempt(renew: boolean): Promise<GitResult> {
    const token = await remote.token({ renew });
    const credentials = Buffer.from(`x-access-token:${token}`).toString("base64");
    const result = await git(args, {
      ...options,
      config: {
        ...options.config,
        // For this repository alone, wherever git or a program that it starts is sent.
        [`http.${remote.url}.extraHeader`]: `Authorization: Basic ${credentials}`,
        "http.lowSpeedLimit": "1",
        "http.lowSpeedTime": "120",
      },
      accept: [1, 128],
      timeoutMs: TRANSFER_TIMEOUT_MS,
    });
    const hide = (text: string) => text.replaceAll(credentials, "***").replaceAll(token || credentials, "***");
    return { ...result, stdout: Buffer.from(hide(result.stdout.toString())), stderr: hide(result.stderr) };
  }

  // A token can be too new for GitHub to know it, or too old to have a permission that was granted since.
  let result = await attempt(false);
  for (let isRenewed = false; result.exitCode !== 0; ) {
    const [isUnknown, isDenied] = [badToken.test(result.stderr), noAccess.test(result.stderr)];
    if ((isDenied || (isUnknown && isRenewed)) && (await remote.settle?.())) result = await attempt(false);
    else if (!isRenewed && (isUnknown || lacksPermission(result))) {
      isRenewed = true;
      result = await attempt(true);
    } else break;
  }
  return result;
}

/** Fetches objects by id, as one pack and with no ref written. `what` names them in a failure. */
export async function fetchObjects(git: Git, remote: Remote, ids: string[], what: string): Promise<void> {
  const args = ["fetch", "-q", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules"];
  const result = await transfer(git, remote, [...args, "--stdin", "--", remote.url], {
    input: `${ids.join("\n")}\n`,
    config: { "fetch.unpackLimit": "1" },
  });
  if (result.exitCode !== 0) throw transferFailure(`fetch ${what}`, result);
}

export function transferFailure(action: string, { stderr }: GitResult): KodyError {
  const message = `Could not ${action}: ${stderr}`;
  if (badToken.test(stderr) || noAccess.test(stderr)) {
    return new KodyError("permission", message, {
      hint: "Check that the App is installed on this repository, with read and write permission for Contents.",
    });
  }
  if (noSuchObject.test(stderr)) return gitFailure(message, { hint: "The repository does not have that commit." });
  return gitFailure(message, { retryable: true });
}
