import { once } from "node:events";
import { mkdtemp, readdir, readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { parseArgs } from "node:util";
import { execa } from "execa";
import { startRelay } from "../eval/relay/index.ts";
import { person, type Repository } from "../sim/github/person.ts";
import { call, submit } from "../sim/model/index.ts";
import { quote } from "../src/shell.ts";
import type { RunRecord } from "../src/store/run-record.ts";
import { now } from "./measure.ts";
import { editCommand, mainFile } from "./repositories/edits.ts";
import { startRig } from "./rig.ts";

/**
 * Takes each git repository in a folder through the real service, with no config and a scripted model. A harmless
 * edit must give a ready pull request, cold and warm, and a breaking edit must not.
 *
 * script/bench repositories FOLDER [NAME...] [--hosts a,b] [--runs cold,warm,breaking] [--baseline] [--details FOLDER]
 *   [--relay FOLDER]
 *
 * The run `fix` applies FOLDER/NAME.patch for the issue in FOLDER/NAME.md, and must be ready too.
 */
const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    /** The only hosts that installs may reach. Absent: all. */
    hosts: { type: "string" },
    runs: { type: "string", default: "cold,warm,breaking" },
    /** Waits for each repository's baseline in the background, before its first run. */
    baseline: { type: "boolean", default: false },
    /** Gets each run's record and pull request. */
    details: { type: "string" },
    /** Where a model answers `@kody setup`, for each repository that comes out wrong without it. */
    relay: { type: "string" },
  },
});
const [folder = ".", ...names] = positionals;
const labels = options.runs.split(",");

/** As one commit with its date and the last tag, from which many builds take their version. Gives the file to edit. */
async function upload(source: string, repo: Repository): Promise<string> {
  const from = async (...args: string[]) => (await execa("git", ["-C", source, ...args])).stdout;
  const objects = resolve(source, await from("rev-parse", "--git-path", "objects"));
  const env = {
    GIT_DIR: await mkdtemp(join(rig.folder, "git-")),
    GIT_ALTERNATE_OBJECT_DIRECTORIES: objects,
    GIT_COMMITTER_DATE: await from("log", "-1", "--format=%cI"),
  };
  const git = async (...args: string[]) =>
    (await execa("git", ["-c", "user.name=Ada", "-c", "user.email=ada@localhost", ...args], { env })).stdout;
  await git("init", "--quiet", "--bare");
  const commit = await git("commit-tree", await from("rev-parse", "HEAD^{tree}"), "-m", "Import");
  const tag = await from("describe", "--tags", "--abbrev=0").catch(() => undefined);
  await git(
    "push",
    "--quiet",
    repo.cloneUrl,
    `${commit}:refs/heads/main`,
    ...(tag ? [`${commit}:refs/tags/${tag}`] : []),
  );
  return mainFile(await from("ls-tree", "-r", "--long", "HEAD"));
}

/** What the scripted model does in a run, and for which issue. */
async function workFor(label: string, name: string, file: string): Promise<{ command: string; issue?: string }> {
  if (label === "fix") {
    const read = (extension: string) => readFile(join(folder, name + extension), "utf8");
    return { command: `printf %s ${quote(await read(".patch"))} | git apply`, issue: await read(".md") };
  }
  return { command: editCommand(file, label) };
}

/** Gives the seconds that it took. */
async function baselineOf(repo: Repository): Promise<number> {
  const [startedAt, seen] = [now(), new Set(rig.kody.log)];
  const isEnd = (line: string) => !seen.has(line) && /took a baseline|take a baseline|cannot be installed/.test(line);
  while (!rig.kody.log.some(isEnd)) await setTimeout(500);
  if (!rig.kody.log.find(isEnd)?.includes("took")) console.error(`${repo.name}: ${rig.kody.log.find(isEnd)}`);
  return Math.round((now() - startedAt) / 1000);
}

async function runEdit(repo: Repository, label: string, { command, issue }: { command: string; issue?: string }) {
  const turns = [call("bash", { command }), submit({ summary: "Edited the code." })];
  // Asked for a repair, it gives up, so that the gates run twice and not four times.
  const task = await rig.task(repo, [...turns, submit({ summary: "It stays as it is.", blocked: true })]);
  if (issue) {
    const { body } = await repo.request<{ body: string }>("GET", `/issues/${task.number}`);
    await repo.request("PATCH", `/issues/${task.number}`, { body: `${issue}\n\n${body}` });
  }
  const { runId, startedAt, end } = await task.start();
  await end.catch(() => {});
  const seconds = Math.round((now() - startedAt) / 1000);
  const { run } = (await (await rig.admin(`/api/runs/${runId}`)).json()) as { run: RunRecord };
  const pulls = await repo.request<{ draft: boolean; body: string; head: { ref: string } }[]>("GET", "/pulls");
  const pull = pulls.find(({ head }) => head.ref.startsWith(`${task.number}-`));
  const firstResult = ((task.requests[1]?.time ?? Number.NaN) - startedAt) / 1000;
  if (options.details) {
    const details = { command, pull: pull?.body, run, firstResult, firstRequest: task.requests[0] };
    await writeFile(join(options.details, `${repo.name}.${label}.json`), JSON.stringify(details, null, 2));
  }
  const outcome = pull ? (pull.draft ? "draft" : "ready") : "failed";
  return { outcome, seconds, note: outcome === "ready" ? "" : (run.end?.headline ?? "") };
}

async function runEdits(repo: Repository, name: string, file: string) {
  const results = [];
  for (const label of labels) {
    const result = await runEdit(repo, label, await workFor(label, name, file));
    results.push({ ...result, isRight: result.outcome === (label === "breaking" ? "draft" : "ready") });
    if (!results.at(-1)?.isRight) break;
  }
  const cells = labels.map((_, index) => results[index]).map((each) => each && `${each.outcome}, ${each.seconds} s`);
  return { results, cells, wrong: results.find(({ isRight }) => !isRight) };
}

/** Asks as a maintainer would who has just seen `trouble`, and merges the answer. False if there is none. */
async function setUp(repo: Repository, model: string, trouble: string): Promise<boolean> {
  const task = await rig.task(repo, []);
  await (await task.start(`@kody setup --model ${model}\nAn edit of a comment ended so: ${trouble}`)).ended;
  const pull = (await repo.pulls()).find(({ head }) => head.ref === "kody-setup");
  if (pull) await repo.merge(pull.number);
  await rig.github.delivered();
  return pull !== undefined;
}

/** Stands in for the rest of the internet, and refuses it. */
const refused = new Set<string>();
const outside = createServer((request, response) => {
  refused.add(request.headers.host ?? "");
  response.writeHead(403).end();
}).on("connect", (request, socket) => {
  refused.add(request.url?.replace(/:443$/, "") ?? "");
  socket.on("error", () => {}).end("HTTP/1.1 403 Forbidden\r\n\r\n");
});
await once(outside.listen(0, "127.0.0.1"), "listening");
const proxy = `http://127.0.0.1:${(outside.address() as AddressInfo).port}`;

const machine = Object.entries(process.env).filter(([name]) =>
  /^HOME$|_(HOME|ROOT)$|CERT|CA_?(BUNDLE|INFO)/.test(name),
);
const relay = options.relay ? await startRelay(options.relay) : undefined;
const { KODY_MODEL: relayedModel, ...relaySettings } = relay?.env ?? {};
const rig = await startRig({
  ...relaySettings,
  ...(Object.fromEntries(machine) as Record<string, string>),
  KODY_BASELINE: options.baseline ? "on" : "off",
  ...(options.hosts && { HTTPS_PROXY: proxy, HTTP_PROXY: proxy, NO_PROXY: `${options.hosts},127.0.0.1,localhost` }),
});

try {
  const times: number[] = [];
  const all = names.length > 0 ? names : (await readdir(folder)).filter((name) => !/\.(patch|md)$/.test(name));
  let [right, mended] = [0, 0];
  console.log(`| Repository | ${labels.join(" | ")} | Notes |\n|${"---|".repeat(labels.length + 2)}`);
  for (const name of all) {
    refused.clear();
    const owner = person(rig.github, "ada");
    const repo = await owner.createRepo({ name: name.replace(/[^\w.-]/g, "-"), files: {}, private: true });
    const file = await upload(join(folder, name), repo);
    const baseline = options.baseline && `Its baseline took ${await baselineOf(repo)} s.`;
    const { results, cells, wrong } = await runEdits(repo, name, file);
    if (labels[0] === "cold") times.push(results[0]?.seconds ?? 0);
    if (!wrong) right++;
    const isSetUp = wrong && relayedModel && (await setUp(repo, relayedModel, wrong.note));
    const again = isSetUp ? await runEdits(repo, name, file) : undefined;
    if (again && !again.wrong) mended++;
    const notes = [
      wrong && `**Wrong.** ${wrong.note}`,
      again && `After \`@kody setup\`: ${again.cells.filter(Boolean).join("; ")}.`,
      baseline,
      refused.size > 0 && `Could not reach ${[...refused].join(", ")}.`,
    ];
    console.log(`| ${name} | ${cells.join(" | ")} | ${notes.filter(Boolean).join(" ").replace(/\s+/g, " ")} |`);
  }
  const median = times.sort((a, b) => a - b)[Math.floor(times.length / 2)];
  console.log(`\n${right} of ${all.length} came out right.${median ? ` The median cold run took ${median} s.` : ""}`);
  if (relay) console.log(`${mended} more did after \`@kody setup\`.`);
} finally {
  outside.close();
  await relay?.close();
  await rig.close();
}
