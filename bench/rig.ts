import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startGitHub } from "../sim/github/index.ts";
import { type Files, person, type Repository } from "../sim/github/person.ts";
import { startKody } from "../sim/kody-process.ts";
import { type Answer, call, type SeenRequest, startModel, submit, type Turn } from "../sim/model/index.ts";
import { startRedis } from "../sim/redis-process.ts";
import { runIdFor } from "../src/runner/start.ts";
import type { RunRecord } from "../src/store/run-record.ts";
import { now } from "./measure.ts";
import { type Operation, operations, projectFiles } from "./task.ts";

export function asKodyCall(operation: Operation): Answer {
  switch (operation.kind) {
    case "read":
      return call("read", { path: operation.path });
    case "search":
      return call("grep", { pattern: operation.pattern });
    case "edit":
      return call("edit", { path: operation.path, old_string: operation.from, new_string: operation.to });
    case "write":
      return call("write", { path: operation.path, content: operation.content });
    case "shell":
      return call("bash", { command: operation.command });
  }
}

export const kodyTurns = (moduleCount: number): Answer[] => [
  ...operations(moduleCount).map(asKodyCall),
  submit({ summary: "Fixed the prices." }),
];

const PRICES_ISSUE = { title: "Prices are wrong", body: "Adding and doubling give wrong prices." };

/** This machine's settings for TLS, which a Kody that downloads toolchains may need. */
export const certificates = Object.fromEntries(
  Object.entries(process.env).flatMap(([name, value]) =>
    value && /CERT|CA_?(BUNDLE|INFO)/.test(name) ? [[name, value] as const] : [],
  ),
);

export type Rig = Awaited<ReturnType<typeof startRig>>;

/** The real `kody serve`, with its own Redis and sandboxes, between a simulated GitHub and a scripted model. */
export async function startRig(settings: Record<string, string> = {}, { separateWeb = false } = {}) {
  const folder = await mkdtemp(join(tmpdir(), "kody-bench-"));
  // GitHub's limit of 80 writes a minute would be all that a benchmark measured.
  const [github, model] = await Promise.all([startGitHub({ rateLimits: false }), startModel({ record: false })]);
  const redis = separateWeb ? await startRedis(folder) : undefined;
  const env = {
    REDIS_URL: redis?.url,
    PATH: process.env.PATH,
    HOME: folder,
    ...github.env,
    LOCAL_BASE_URL: `${model.url}/v1`,
    LOCAL_API_KEY: "bench-key",
    KODY_MODEL: "local/scripted",
    KODY_DATA_DIR: join(folder, "data"),
    KODY_WRITES_PER_HOUR: "0",
    ...settings,
  };
  const kody = await startKody({ env, cwd: folder, role: separateWeb ? "worker" : "all" });
  const web = separateWeb ? await startKody({ env, cwd: folder, role: "web" }) : kody;
  github.webhookUrl = web.webhookUrl;

  const waiting = new Set<{ matches(line: string): boolean; resolve(time: number): void }>();
  github.observe((traffic) => {
    if (traffic.kind === "webhook" || !traffic.byApp || traffic.method === "GET") return;
    const time = now();
    const line = `${traffic.method} ${traffic.path} ${JSON.stringify(traffic.body)}`;
    for (const waiter of waiting) if (waiter.matches(line) && waiting.delete(waiter)) waiter.resolve(time);
  });
  /** When the App next makes a write whose method, path and body hold all of these. */
  const nextWrite = (...parts: (string | RegExp)[]) =>
    new Promise<number>((resolve) => {
      const matches = (line: string) =>
        parts.every((part) => (typeof part === "string" ? line.includes(part) : part.test(line)));
      waiting.add({ matches, resolve });
    });

  const admin = (path: string) =>
    fetch(`${web.url}${path}`, { headers: { authorization: `Bearer ${env.KODY_ADMIN_TOKEN}` } });
  let tasks = 0;
  return {
    folder,
    env,
    github,
    model,
    kody,
    nextWrite,
    admin,
    createRepo: (owner: string, files: Files = projectFiles) =>
      person(github, owner).createRepo({ name: "prices", files }),

    /** Opens an issue. `start` comments on it, and gives the times of what follows, in milliseconds from the comment. */
    async task(repo: Repository, turns: Turn[], { title, body } = PRICES_ISSUE) {
      const tag = `task-${++tasks}.`;
      const { number } = await repo.openIssue({ title, body: `${body} ${tag}` });
      const { id: repoId } = await repo.request<{ id: number }>("GET", "");
      const requests: SeenRequest[] = [];
      model.script(tag, (request) => {
        requests.push(request);
        return turns[request.turn] ?? submit();
      });
      return {
        number,
        requests,
        async start(text = "@kody implement") {
          const root = `/repos/${repo.fullName}`;
          const pull = nextWrite(`POST ${root}/pulls `, `"head":"${number}-`);
          const reaction = nextWrite(`POST ${root}/issues/comments/`, '"eyes"');
          const startedAt = now();
          const comment = await repo.comment(number, text);
          const runId = runIdFor(repoId, `comment-${comment.id}`);
          const since = (write: Promise<number>) => write.then((time) => time - startedAt);
          const endedAt = since(nextWrite(runId, /### \S+ (Succeeded|Failed)/));
          const ended = endedAt.then(
            async () => ((await (await admin(`/api/runs/${runId}`)).json()) as { run: RunRecord }).run,
          );
          const end = ended.then(({ status, end }) => {
            if (status !== "succeeded") throw new Error(`${text}: ${end?.comment ?? end?.headline}`);
            return endedAt;
          });
          // Not every caller needs a success.
          end.catch(() => {});
          const firstRequest = () => (requests.find(({ time }) => time > startedAt)?.time ?? Number.NaN) - startedAt;
          return { runId, startedAt, firstRequest, reaction: since(reaction), pull: since(pull), end, ended };
        },
      };
    },

    async close() {
      await Promise.all([kody.stop(), web.stop()]);
      await Promise.all([github.close(), model.close(), redis?.kill()]);
      await rm(folder, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}
