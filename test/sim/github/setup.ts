import { createSign } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { execa } from "execa";
import { afterAll, afterEach, beforeAll, expect, onTestFinished } from "vitest";
import { startGitHub } from "../../../sim/github/index.ts";
import { person } from "../../../sim/github/person.ts";
import { validateTraffic } from "../../support/openapi.ts";

export function jwt(github, claims = {}, key = github.env.PRIVATE_KEY) {
  const now = Math.floor(Date.now() / 1000);
  const parts = [{ alg: "RS256" }, { iss: github.env.APP_ID, iat: now - 60, exp: now + 540, ...claims }];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${signed}.${createSign("RSA-SHA256").update(signed).sign(key, "base64url")}`;
}

/** Each route that has answered with success, and each event that was sent. */
export const exercised = new Set();

/** One simulator for an area, with a receiver for its webhooks. All its traffic must fit GitHub's descriptions. */
export function useGitHub() {
  let owners = 0;
  let contract: ReturnType<typeof validateTraffic>;
  const receiver = createServer(async (request, response) => {
    const body = await text(request);
    const payload = JSON.parse(body);
    const name = [request.headers["x-github-event"], payload.action].filter(Boolean).join(".");
    sim.received.push({ name, payload, body, headers: request.headers });
    response.end();
  });

  const sim = {
    github: undefined,
    received: [],
    /** A repository of a new owner. `kody` is the same repository in the App's hands, and `app` the App with its JWT. */
    async scene(options = {}) {
      const { github } = sim;
      const ana = person(github, `ana${++owners}`);
      const repo = await ana.createRepo({ name: "shop", files: { "a.txt": "one\ntwo\nthree\n" }, ...options });
      const app = person(github, jwt(github));
      const installation = github.installation(repo.owner);
      const mint = async (scope = {}) =>
        (await app.request("POST", `/app/installations/${installation.id}/access_tokens`, scope)).token;
      const token = await mint();
      await sim.events();
      return { github, ana, repo, app, installation, mint, token, kody: repo.as(token) };
    },
    /** The webhooks that have arrived since the last call. */
    async events() {
      await sim.github.delivered();
      return sim.received.splice(0);
    },
    eventNames: async () => (await sim.events()).map(({ name }) => name).sort(),
  };

  beforeAll(async () => {
    await once(receiver.listen(0, "127.0.0.1"), "listening");
    sim.github = await startGitHub({ webhookUrl: `http://127.0.0.1:${receiver.address().port}` });
    contract = validateTraffic(sim.github);
    sim.github.observe(({ kind, event, method, route, status }) => {
      if (kind === "webhook" || status < 400) exercised.add(event ?? `${method} ${route}`);
    });
  });
  afterEach(() => {
    sim.github.faults.clear();
    expect(contract.violations).toEqual([]);
  });
  afterAll(async () => {
    await sim.github.close();
    receiver.close().closeAllConnections();
  });
  return sim;
}

/** Clones with real git, and gives a function that runs git in the clone. */
export async function clone(repo) {
  const cwd = await mkdtemp(join(tmpdir(), "kody-clone-"));
  onTestFinished(() => rm(cwd, { recursive: true }));
  const env = { GIT_CONFIG_GLOBAL: "/dev/null", GIT_TERMINAL_PROMPT: "0", no_proxy: "127.0.0.1" };
  const identity = ["-c", "user.name=Ana", "-c", "user.email=ana@example.com"];
  const git = async (...args) => (await execa("git", [...identity, ...args], { cwd, env })).stdout;
  await git("clone", repo.cloneUrl, ".");
  return Object.assign(git, { cwd });
}
