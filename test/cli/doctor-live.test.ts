import { readdir } from "node:fs/promises";
import { describe, expect, test } from "vitest";
import { person } from "../../sim/github/person.ts";
import { assumptions } from "../../src/cli/doctor/live/assumptions.ts";
import { deliveryAssumptions } from "../../src/cli/doctor/live/delivery.ts";
import { testEach } from "../../src/cli/doctor/live/index.ts";
import { rehearsal } from "../../src/cli/doctor/live/rehearsal.ts";
import { Scratch } from "../../src/cli/doctor/live/scratch.ts";
import { useClient } from "../github/support.ts";
import { validateTraffic } from "../support/openapi.ts";
import { kody, outsideWorld, tempFolder } from "./support.ts";

async function installed() {
  const { github, model, modelEnv } = await outsideWorld();
  const repo = await person(github, "ada").createRepo({ name: "scratch", private: true });
  const [cwd, env] = [await tempFolder(), { ...github.env, ...modelEnv }];
  function doctor(args, typed = "") {
    const { child, ended } = kody(["doctor", "--live", ...args], { cwd, env });
    child.stdin.end(typed);
    return ended;
  }
  return { github, model, repo, cwd, env, doctor };
}

test("it goes the whole way, obeys nobody else meanwhile, and leaves the repository as it was", async () => {
  const { github, repo, cwd, env, doctor } = await installed();
  const contract = validateTraffic(github);
  await repo.openIssue({ title: "Ada's own", labels: ["kody:running"] });
  const main = await repo.tip();
  const running = doctor(["Ada/Scratch"], "scratch\r\n");
  await github.until(async () => (await repo.branches()).length > 1);
  await repo.comment(1, "@kody implement");
  const { exitCode, stdout } = await running;

  expect(exitCode, stdout).toBe(0);
  expect(stdout).toMatch(/holds \| `merge` merges/);
  expect(stdout).toMatch(/holds \| groq.*two-turn task \| it reasoned; 9\d% .* cache; \$0\.\d+/);
  expect(stdout.match(/^\| not tested .*/gm)).toEqual(
    ["to a fork", "job's log"].map((it) => expect.stringContaining(it)),
  );
  for (const secret of [...github.tokens(), env.GROQ_API_KEY]) expect(stdout).not.toContain(secret);
  expect([await repo.branches(), await repo.tip()]).toEqual([["main"], main]);
  expect((await repo.list("/issues")).map(({ title, comments }) => [title, comments])).toEqual([["Ada's own", 1]]);
  expect((await repo.list("/labels")).map(({ name }) => name)).toEqual(["kody:running"]);
  expect((await repo.pulls()).map(({ merged_at }) => Boolean(merged_at))).toEqual([true, false]);
  expect([await readdir(cwd), contract.violations]).toEqual([[], []]);
});

test("it writes nothing until the repository is named rightly and confirmed", async () => {
  const { github, doctor } = await installed();
  const answers = await Promise.all([doctor(["ada/scratch"], "yes\n"), doctor(["ada/other", "--yes"])]);
  expect(answers).toMatchObject([
    { exitCode: 1, stderr: expect.stringContaining("nothing was done") },
    { exitCode: 1, stderr: expect.stringContaining("not installed on ada/other") },
  ]);
  expect(github.requests.filter(({ method, path }) => method !== "GET" && !path.endsWith("_tokens"))).toEqual([]);
});

describe("on a GitHub that breaks one assumption", () => {
  const scene = useClient();
  const answer =
    (method, path, body, status = 200) =>
    ({ github }) =>
      github.faults.request({ effect: "answer", method, path, body, status, probability: 1 });
  const refuse = (method, path, status) => answer(method, path, { message: "No" }, status);

  /** Actions runs the job of each new branch. */
  function playActions({ github, repo, installation }) {
    installation.permissions.workflows = "write";
    return github.observe(({ event, payload }) => {
      if (event === "push" && payload.repository.full_name === repo.fullName && !payload.deleted)
        void repo.setCheck(payload.after, { log: "checked" });
    });
  }

  async function openFromFork({ repo }) {
    const login = `${repo.owner}-friend`;
    await (await repo.as(login).fork()).push("try", { "a.txt": "a" });
    await repo.as(login).openPull({ head: `${login}:try`, title: "kody doctor" });
  }

  /** By the start of each claim: what breaks it, and what it needs in order to be tested at all. */
  const breakages = {
    "Kody hears": [answer("GET", /deliveries$/, [])],
    "A token has": [
      ({ api, ...world }) => {
        answer("POST", "/access_tokens", { token: "novel_0123456789", expires_at: "never" }, 201)(world);
        return api.remote.token({ renew: true });
      },
    ],
    "The App can ask": [answer("GET", /permission$/, { permission: "read", role_name: "read", user: null })],
    "The App can read": [refuse("GET", "/rules/", 403)],
    "What has not changed": [
      async ({ github, repo }) => {
        const body = await repo.request("GET", "/git/ref/heads/main");
        github.faults.request({ effect: "answer", path: "/git/ref/", body, headers: { etag: '"one"' }, times: 2 });
      },
    ],
    "A comment of": [async (world) => answer("POST", /comments$/, await world.repo.comment(1, "Cut"), 201)(world)],
    "An edit of": [async (world) => answer("PATCH", "/issues/1", await world.repo.issue(1))(world)],
    "A locked": [refuse("POST", /comments$/, 403)],
    "Opening a pull": [
      async (world) => {
        const { number } = await world.scratch.pull();
        answer("POST", /pulls$/, { ...(await world.repo.pull(number)), number: 9 }, 201)(world);
      },
    ],
    "The App can mark": [answer("POST", "/graphql", { data: {} })],
    "A review with": [refuse("POST", /reviews$/, 400)],
    "A review takes": [answer("GET", /pulls\/\d+\/comments$/, [])],
    "A pull request follows": [({ github }) => github.faults.lag({ of: "head", probability: 1 })],
    "A push opens": [answer("GET", /check-suites$/, { total_count: 0, check_suites: [] })],
    "A post's HTML": [answer("GET", /issues\/\d+\/comments$/, [])],
    "A file can be kept": [refuse("POST", "/git/refs", 403)],
    "Without the Workflows": [
      async (world) => answer("POST", "/git/refs", await world.repo.request("GET", "/git/ref/heads/main"), 201)(world),
    ],
    "The App can push to a fork": [
      ({ github }) => github.faults.rejectPush({ reason: "permission denied" }),
      openFromFork,
    ],
    "GitHub signs": [({ github }) => Object.assign(github.faults, { signsCommits: false })],
    "The App's permissions": [
      answer("POST", "/graphql", { data: null, errors: [{ type: "FORBIDDEN", message: "No" }] }),
    ],
    "Git LFS takes": [refuse("POST", "objects/batch", 403)],
    "One repository": [refuse("POST", "/access_tokens", 422)],
    "A job's log": [refuse("GET", /logs$/, 410), playActions],
  };

  async function levelOf(assumption, breakIt, prepare) {
    const world = await scene();
    await prepare?.(world);
    const patienceMs = breakIt && !prepare ? 0 : 20_000;
    const options = {
      apiUrl: world.github.url,
      patienceMs,
      signal: new AbortController().signal,
      environment: process.env,
    };
    const scratch = new Scratch(world.app, world.api, options);
    await scratch.open();
    await breakIt?.({ ...world, scratch });
    for await (const [, finding] of testEach([assumption], scratch)) return finding;
  }

  test.each([rehearsal(undefined)[0], ...assumptions, ...deliveryAssumptions])(
    "it fails: $claim",
    async (assumption) => {
      const [, [breakIt, prepare]] = Object.entries(breakages).find(([start]) => assumption.claim.startsWith(start));
      if (prepare) expect(await levelOf(assumption, undefined, prepare)).toMatchObject({ level: "ok" });
      expect(await levelOf(assumption, breakIt, prepare)).toMatchObject({ level: "fail", fix: assumption.ifNot });
    },
  );
});
