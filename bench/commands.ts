import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { execa } from "execa";
import type { Files, Repository } from "../sim/github/person.ts";
import { call, type SeenRequest, submit } from "../sim/model/index.ts";
import { packagePath } from "../src/paths.ts";
import { describeMachine, median, ms, now, printTable } from "./measure.ts";
import { startRig } from "./rig.ts";
import { projectFiles } from "./task.ts";

const ROUNDS = 3;
const range = (count: number) => Array.from({ length: count }, (_, index) => index);

/** Writes one file where it may, and is content with everything. */
function answer({ tools, turn }: SeenRequest) {
  const mayWrite = tools.some(({ name }) => name === "write");
  if (turn === 0)
    return mayWrite
      ? call("write", { path: `docs/${randomUUID()}.md`, content: "Notes\n" })
      : call("read", { path: "package.json" });
  const offers = (field: string) => JSON.stringify(tools.find(({ name }) => name === "submit")).includes(`"${field}"`);
  return submit({ summary: "Done.", ...(offers("verdict") && { verdict: "PASS" }) });
}

const rig = await startRig();
rig.model.script("", answer);

/** Starts a run that has changed a file and is in a long command. Gives its issue's number. */
async function inMidCommand(repo: Repository): Promise<number> {
  const task = await rig.task(repo, [answer, call("bash", { command: "sleep 600" })]);
  await task.start();
  while (task.requests.length < 2) await delay(20);
  await delay(500);
  return task.number;
}

/** Milliseconds from each comment to the end of what it asked for. */
async function timeCommands(owner: string, extraFiles: Files, commentCount: number): Promise<Map<string, number[]>> {
  const config = { quality: { testUnit: "true" }, ci: { settleSeconds: 0 } };
  const manifest = JSON.stringify({ name: "prices", version: "1.0.0" });
  const repo = await rig.createRepo(owner, {
    ...projectFiles,
    ...extraFiles,
    "package.json": manifest,
    "kody.config.json": JSON.stringify(config),
  });
  const times = new Map<string, number[]>();
  for (const round of range(ROUNDS + 1)) {
    const note = (name: string, time: number) => round > 0 && times.set(name, [...(times.get(name) ?? []), time]);
    const open = async () => {
      const task = await rig.task(repo, [answer, answer]);
      for (const _ of range(commentCount)) await repo.as("reader").comment(task.number, "The same happens here.");
      await rig.github.delivered();
      const run = async (name: string, text = name) => note(name, await (await task.start(`@kody ${text}`)).end);
      return { ...task, run };
    };

    const task = await open();
    for (const name of ["explain", "research", "plan", "implement", "review"]) await task.run(name);
    await task.run("fix", "fix add more notes");
    await repo.push("main", { [`docs/news${round}.md`]: "News\n" });
    await task.run("sync");
    const head = async () => (await repo.pulls()).at(-1)?.head;
    const mistake = await repo.push((await head())?.ref ?? "", { "docs/mistake.md": "Oops\n" });
    await task.run("revert", `revert ${mistake}`);
    await repo.setStatus((await head())?.sha ?? "", "success");
    await task.run("watch");
    await task.run("merge");
    const steer = async (number: number, word: string) => {
      const reply = rig.nextWrite(`POST /repos/${repo.fullName}/issues/${number}/comments`, "kody:note");
      const startedAt = now();
      await repo.comment(number, `@kody ${word}`);
      note(word, (await reply) - startedAt);
    };
    for (const word of ["status", "help"]) await steer(task.number, word);
    for (const word of ["cancel", "takeover"]) await steer(await inMidCommand(repo), word);
    await steer((await open()).number, "implement --in 2h");
    await (await open()).run("feature");
    for (const name of ["implement --attempts 3", "setup"]) await (await open()).run(name);
    await (await open()).run("release --dry-run");
  }
  return times;
}

const small = await timeCommands("ana", {}, 0);
const large = await timeCommands(
  "bo",
  Object.fromEntries(range(5000).map((n) => [`lib/part${n % 200}/file${n}.js`, `export const value = ${n};\n`])),
  500,
);
await inMidCommand(await rig.createRepo("cy"));
const stoppedAt = now();
await rig.kody.stop();
const stopMs = now() - stoppedAt;
await rig.close();

const checks = [];
for (const _ of range(ROUNDS))
  checks.push((await execa(process.execPath, [packagePath("dist/main.js"), "check", packagePath(".")])).durationMs);

printTable([
  ["Command", "Small", "5,000 files, 500 comments"],
  ...[...small].map(([name, times]) => [`\`${name}\``, ms(median(times)), ms(median(large.get(name) ?? []))]),
]);
console.log(`Medians of ${ROUNDS} on ${describeMachine()}. \`kody check\` takes ${ms(median(checks))}.`);
console.log(`From SIGTERM in mid-command to the exit: ${ms(stopMs)}.`);
process.exit();
