import { createRedactor, inlineCode } from "../../github/safe-text.ts";
import { fullName } from "../../github/schemas.ts";
import { createTransport } from "../../github/transport.ts";
import { getsGitHubToken, PLUMBING, provideCliTools } from "../../work/profile-files.ts";
import { checked } from "../../workspace/clone.ts";
import { quote } from "../../workspace/shell.ts";
import type { StepContext } from "../step.ts";
import { GH_LOGIN, ghEnvironment, scriptEnvironment } from "./environment.ts";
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

/** In the agent's own sandbox, so that each sees what the other did. */
export async function runInWorkspace(run: StepContext, script: Script): Promise<ScriptResult> {
  const { work, services } = run;
  work.checkout.openDefault();
  const [sandbox, env] = await Promise.all([
    work.checkout.workspace().then((workspace) => workspace.sandbox()),
    scriptEnvironment(run),
  ]);
  await provideCliTools(run.work, run.profile, sandbox, { env });
  const result = await runScript(run, script, { sandbox, env, redact: services.redact });
  await work.checkout.checkpoints.save();
  return result;
}

/** In a fresh clone of the default branch, with the operator's grants. */
export async function runTrusted(run: StepContext, script: Script): Promise<ScriptResult> {
  const { work, catalog, services, profile } = run;
  const name = inlineCode(script.file);
  if (work.checkout.state) {
    run.thread.progress.notice(
      `${name} uses credentials, so it runs on the default branch and its file changes are dropped.`,
    );
  }
  return (await work.clones()).withClone({ commit: catalog.commit, trusted: true }, async (sandbox) => {
    const token =
      getsGitHubToken(run.work, profile) && (await services.github.mintToken(run.request.repo, GH_PERMISSIONS));
    try {
      const gh = token && ghEnvironment(services.settings.serverUrl, fullName(run.request.repo), token);
      const env = { ...(await scriptEnvironment(run, { trusted: true })), ...gh };
      const redactToken = createRedactor(token ? [token] : []);
      const redact = (text: string) => services.redact(redactToken(text));
      // `gh repo view` and its like ignore `GH_REPO`, and go by the checkout's remotes.
      if (token) checked(await sandbox.capture(`git remote set-url origin ${quote(run.github.webUrl)}`, PLUMBING));
      if (gh) checked(await sandbox.capture(GH_LOGIN, { ...PLUMBING, env: gh }));
      await provideCliTools(run.work, profile, sandbox, { env, redact });
      const execute = () => runScript(run, script, { sandbox, env, redact });
      return await run.durable.atMostOnce("script", `the script ${name}`, execute, confirmedByPerson);
    } finally {
      if (token) await revoke(run, token);
    }
  });
}

/** If this fails, the token still expires within the hour. */
async function revoke({ services }: StepContext, token: string): Promise<void> {
  await createTransport(services.settings.apiUrl)({ method: "DELETE", path: "/installation/token" }, token).catch(
    (err) => services.log.warn({ err }, "could not revoke a script's token"),
  );
}
