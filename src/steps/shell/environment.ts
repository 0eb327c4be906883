import { isRecord } from "../../config/lenient.ts";
import { commandLine } from "../../environment/script.ts";
import { fullName } from "../../github/schemas.ts";
import { profileFolder } from "../../work/profile-files.ts";
import { baseName, type StepContext } from "../step.ts";

/** The variables that every script gets. One with secrets might run them, so it gets none from the shared config. */
export async function scriptEnvironment(run: StepContext, { trusted = false } = {}): Promise<Record<string, string>> {
  const { catalog, request, services } = run;
  const { sharedFrom = {}, ...merged } = run.config;
  const config = trusted ? catalog.ownConfig : merged;
  const withheld = trusted ? Object.values(sharedFrom) : [];
  const gates = (await run.work.project()).gates.filter(({ origin }) => !withheld.includes(origin?.file ?? ""));
  const gate = (name: string) =>
    gates
      .filter(({ kind }) => kind === name)
      .map((each, _, all) => (each.dir || all.length > 1 ? `(${commandLine(each)})` : each.command))
      .join(" && ");
  // A script sees what Kody works with, whether the config says it or Kody found it out.
  const loaded = {
    ...config,
    github: { owner: request.repo.owner, repo: request.repo.name },
    git: { defaultBranch: baseName(run) },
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

const isRunByGitHub = (serverUrl: string) => /^github\.com$|\.ghe\.com$/.test(new URL(serverUrl).hostname);

/**
 * `gh` sends `GH_TOKEN` and `GITHUB_TOKEN` only to the hosts that GitHub runs. It would send `GH_ENTERPRISE_TOKEN` to
 * any other host that an argument names, so an Enterprise Server's token is not put there.
 */
export function ghEnvironment(serverUrl: string, repository: string, token: string): Record<string, string> {
  const { host } = new URL(serverUrl);
  return {
    KODY_GITHUB_TOKEN: token,
    ...(isRunByGitHub(serverUrl) && { GH_TOKEN: token, GITHUB_TOKEN: token }),
    GH_HOST: host,
    GH_REPO: `${host}/${repository}`,
    GH_NO_UPDATE_NOTIFIER: "1",
  };
}

/** Shell that logs `gh` in to `$GH_HOST` alone. With a version in its config, `gh` does not try to migrate the login. */
export const GH_LOGIN = `mkdir -p ~/.config/gh && cd ~/.config/gh && echo 'version: "1"' >config.yml &&
  printf '"%s":\\n  oauth_token: %s\\n' "$GH_HOST" "$KODY_GITHUB_TOKEN" >hosts.yml`;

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
