import { isRecord } from "../../../config/lenient.ts";
import { fullName } from "../../../github/schemas.ts";
import { profileFolder } from "../../profile-sandbox.ts";
import type { StepRun } from "../../step.ts";

/** The variables that every script gets. */
export async function scriptEnvironment(run: StepRun): Promise<Record<string, string>> {
  const { config, request, services } = run;
  const { gates } = await run.checkout.project();
  const gate = (name: string) => gates.find((found) => found.name === name)?.command ?? "";
  // A script sees what Kody works with, whether the config says it or Kody found it out.
  const loaded = {
    ...config,
    github: { owner: request.repo.owner, repo: request.repo.name },
    git: { defaultBranch: config.git.defaultBranch ?? request.repo.defaultBranch },
    quality: { typecheck: gate("typecheck"), testUnit: gate("test"), lint: gate("lint"), format: gate("format") },
  };
  return {
    ...Object.fromEntries([...variables("KODY_ARG", run.args), ...variables("KODY_CFG", loaded)]),
    KODY_PROFILE_DIR: profileFolder(run.profile),
    GITHUB_REPOSITORY: fullName(request.repo),
    GITHUB_SERVER_URL: services.settings.serverUrl,
    GITHUB_API_URL: services.settings.apiUrl,
    HUSKY: "0",
    SKIP_HOOKS: "1",
  };
}

/** What `gh` reads, on github.com and on an Enterprise Server. */
export function ghEnvironment({ services, request }: StepRun, token: string): Record<string, string> {
  const { host } = new URL(services.settings.serverUrl);
  return {
    GH_TOKEN: token,
    GITHUB_TOKEN: token,
    GH_ENTERPRISE_TOKEN: token,
    GH_HOST: host,
    GH_REPO: `${host}/${fullName(request.repo)}`,
    GH_NO_UPDATE_NOTIFIER: "1",
  };
}

/** A value as one argument or variable, which cannot hold a NUL. */
export function asWord(value: unknown): string {
  return (typeof value === "object" ? JSON.stringify(value) : String(value)).replaceAll("\0", "");
}

function variables(name: string, value: unknown): [string, string][] {
  if (value === undefined || value === null) return [];
  if (!isRecord(value)) return [[name, asWord(value)]];
  return Object.entries(value).flatMap(([key, item]) =>
    variables(`${name}_${key.toUpperCase().replace(/\W/g, "_")}`, item),
  );
}
