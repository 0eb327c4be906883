import { setTimeout as delay } from "node:timers/promises";
import { parseArgs } from "node:util";
import { person } from "../sim/github/person.ts";
import { startKody } from "../sim/kody-process.ts";
import { hasStateBlock } from "../src/thread/state-block.ts";
import { allTests, barelyRight, byAttempt, nearlyRight, right } from "../test/support/attempts.ts";
import { fixed, project } from "../test/support/project.ts";
import { now } from "./measure.ts";
import { startRig } from "./rig.ts";

/**
 * Times one, three and five attempts, of which one is right. Then it kills Kody at points spread over a run of three,
 * with the right one at each position in turn.
 *
 * script/bench attempts [--kills N]
 */
const { values } = parseArgs({ options: { kills: { type: "string", default: "12" } } });
const THINKS_MS = 1000;

const rig = await startRig({ KODY_LEASE_MS: "2000", KODY_BASELINE: "off" });
let { kody } = rig;
let runs = 0;

async function run(count: number, position: number, killAfterMs?: number) {
  const tag = `run-${++runs}.`;
  const wrong = [nearlyRight, barelyRight].flatMap((turns) => [turns, turns]);
  const lists = (count === 3 ? [nearlyRight, barelyRight] : wrong.slice(0, count - 1)).toSpliced(position, 0, right);
  const thinking = lists.map((turns) => turns.map((turn) => ({ ...turn, thinksMs: THINKS_MS })));
  rig.model.script(tag, count === 1 ? (thinking[0] ?? []) : byAttempt(thinking));
  const files = { ...project, "kody.config.json": JSON.stringify(allTests) };
  const repo = await person(rig.github, `owner${runs}`).createRepo({ name: "shop", files });
  const { number } = await repo.openIssue({ title: "Totals are wrong", body: tag });
  const started = now();
  const comment = await repo.comment(number, `@kody implement --attempts ${count}`);
  if (killAfterMs !== undefined) {
    await Promise.all([delay(killAfterMs), rig.github.until(async () => (await repo.reactions(comment)).length > 0)]);
    await kody.stop("SIGKILL");
    kody = await startKody({ env: rig.env, cwd: rig.folder });
    rig.github.webhookUrl = kody.webhookUrl;
  }
  const isOver = ({ body }: { body: string }) => hasStateBlock(body) && /### \S+ (Succeeded|Failed)/.test(body);
  await rig.github.until(async () => (await repo.comments(number)).some(isOver), { timeoutMs: 180_000 });
  const ms = now() - started;
  const [pull, another] = await repo.pulls();
  return {
    ms,
    isRight: pull?.draft === false && !another && (await repo.read("src/total.js", pull.head.sha)) === fixed,
  };
}

try {
  await run(1, 0);
  const times = new Map<number, number>();
  for (const count of [1, 3, 5]) {
    const { ms, isRight } = await run(count, count - 1);
    times.set(count, ms);
    console.log(`--attempts ${count}: ${(ms / 1000).toFixed(1)} s${isRight ? "" : ", and a wrong choice"}`);
    if (!isRight) process.exitCode = 1;
  }
  const kills = Number(values.kills);
  let chosen = 0;
  for (let kill = 0; kill < kills; kill++) {
    const { isRight } = await run(3, kill % 3, ((times.get(3) ?? 0) * (kill + 1)) / (kills + 1));
    chosen += Number(isRight);
  }
  console.log(`After a kill, the right attempt made the one pull request in ${chosen} of ${kills} runs.`);
  if (chosen < kills) process.exitCode = 1;
} finally {
  await kody.stop();
  await rig.close();
}
