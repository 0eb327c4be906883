import { pino } from "pino";
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { startGitHub } from "../../sim/github/index.ts";
import { person } from "../../sim/github/person.ts";
import { createGitHubApp } from "../../src/github/app.ts";
import { validateTraffic } from "../support/openapi.ts";

/** Kody's own GitHub client on a simulator, with no service around it. */
export function useClient() {
  let github: Awaited<ReturnType<typeof startGitHub>>;
  let contract: ReturnType<typeof validateTraffic>;
  let owners = 0;
  beforeAll(async () => {
    github = await startGitHub();
    contract = validateTraffic(github);
  });
  afterEach(() => {
    github.faults.clear();
    expect(contract.violations).toEqual([]);
  });
  afterAll(() => github.close());

  return async function scene(options = {}) {
    const repo = await person(github, `owner${++owners}`).createRepo({ name: "shop", ...options });
    const { url, env } = github;
    const settings = { apiUrl: url, serverUrl: url, app: { id: Number(env.APP_ID), privateKey: env.PRIVATE_KEY } };
    const [pauses, logged] = [[], []];
    const pacer = { take: async () => 0, pause: async (_installation, ms) => void pauses.push(ms) };
    const log = pino({}, { write: (line) => logged.push(JSON.parse(line)) });
    const app = createGitHubApp({ settings, pacer, log, redact: (text) => text });
    const installation = github.installation(repo.owner);
    const api = app.forRepo({
      ...{ id: (await repo.request("GET", "")).id, installationId: installation.id },
      ...{ owner: repo.owner, name: repo.name, defaultBranch: "main", private: Boolean(options.private) },
    });
    const mints = () => github.requests.filter(({ path }) => path.includes(`/${installation.id}/access_tokens`)).length;
    return { github, repo, app, api, settings, installation, pauses, log, logged, mints };
  };
}
