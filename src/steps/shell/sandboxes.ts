import { posix } from "node:path";
import { createRedactor, inlineCode } from "../../github/safe-text.ts";
import { fullName } from "../../github/schemas.ts";
import { createTransport } from "../../github/transport.ts";
import { runsAgent } from "../../profile/plan.ts";
import type { ProfileFiles } from "../../profile/types.ts";
import type { Halt } from "../../runner/halt.ts";
import type { StepRun } from "../../runner/step.ts";
import { runUnrepeatable } from "../../runner/unrepeatable.ts";
import { getsGitHubToken, PLUMBING, provideCliTools } from "../../work/profile-files.ts";
import { quote } from "../../workspace/shell.ts";
import { checked } from "../../workspace/view.ts";
import { ghEnvironment, scriptEnvironment, TOKEN_VARIABLES } from "./environment.ts";
import { runScript, type Script, type ScriptResult } from "./script.ts";

/** A script has either credentials or the run's workspace, and never both. */

const GH_PERMISSIONS = {
  metadata: "read",
  contents: "read",
  issues: "write",
  pull_requests: "write",
  // `gh` reads a pull request's checks together with its statuses and workflow runs, and fails if one is refused.
  checks: "read",
  statuses: "read",
  actions: "read",
} as const;

const confirmedByPerson: ScriptResult = { exitCode: 0, timedOut: false, stdout: "", stderr: "", skipAgent: false };

/** Credentials go to a script that names one, and to any script of a run that has no workspace to share with it. */
export function isTrusted(run: StepRun, { file }: Script): boolean {
  const granted = [
    ...Object.keys(run.grants.secrets),
    ...(getsGitHubToken(run, run.profile) ? ["gh", ...TOKEN_VARIABLES] : []),
  ];
  if (granted.length === 0) return false;
  if (!runsAgent(run.profile) && !run.checkout.place) return true;
  const names = new RegExp(`\\b(${granted.join("|")})\\b`);
  return textsUsedBy(file, run.profile.files).some((text) => names.test(text));
}

/** The script, and the siblings that it names, as when it sources a library. */
function textsUsedBy(file: string, files: ProfileFiles): string[] {
  const used = new Set([file]);
  for (const path of used) {
    for (const other of Object.keys(files)) {
      if (!/\.(md|json)$/.test(other) && files[path]?.includes(posix.basename(other))) used.add(other);
    }
  }
  return [...used].map((path) => files[path] ?? "");
}

/** In the agent's own sandbox, so that each sees what the other did. */
export async function runInWorkspace(run: StepRun, script: Script): Promise<ScriptResult> {
  const { checkout, request, catalog, services } = run;
  if (!checkout.place) checkout.open({ branch: request.repo.defaultBranch, commit: catalog.commit });
  const [sandbox, env] = await Promise.all([
    checkout.workspace().then((workspace) => workspace.sandbox()),
    scriptEnvironment(run),
  ]);
  await provideCliTools(run, run.profile, sandbox, { env });
  const result = await runScript(run, script, { sandbox, env, redact: services.redact });
  await checkout.save();
  return result;
}

/** In a fresh view of the default branch, with the operator's grants. */
export async function runTrusted(run: StepRun, script: Script): Promise<ScriptResult | Halt> {
  const { checkout, catalog, services, profile } = run;
  const name = inlineCode(script.file);
  if (checkout.place) {
    run.progress.notice(`${name} uses credentials, so it runs on the default branch and its file changes are dropped.`);
  }
  return (await checkout.sandboxes()).withView({ commit: catalog.commit, trusted: true }, async (sandbox) => {
    const token = getsGitHubToken(run, profile) && (await services.github.mintToken(run.request.repo, GH_PERMISSIONS));
    try {
      const gh = token && ghEnvironment(services.settings.serverUrl, fullName(run.request.repo), token);
      const env = { ...(await scriptEnvironment(run)), ...gh };
      const redactToken = createRedactor(token ? [token] : []);
      const redact = (text: string) => services.redact(redactToken(text));
      // `gh repo view` and its like ignore `GH_REPO`, and go by the checkout's remotes.
      if (token) checked(await sandbox.capture(`git remote add origin ${quote(run.api.webUrl)}`, PLUMBING));
      await provideCliTools(run, profile, sandbox, { env, redact });
      const work = () => runScript(run, script, { sandbox, env, redact });
      return await runUnrepeatable(run, "script", `the script ${name}`, work, confirmedByPerson);
    } finally {
      if (token) await revoke(run, token);
    }
  });
}

/** If this fails, the token still expires within the hour. */
async function revoke({ services, log }: StepRun, token: string): Promise<void> {
  await createTransport(services.settings.apiUrl)({ method: "DELETE", path: "/installation/token" }, token).catch(
    (err) => log.warn({ err }, "could not revoke a script's token"),
  );
}
