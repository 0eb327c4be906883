import { chmod, mkdtemp, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pino } from "pino";
import { sample, sampleTurns } from "../../../sim/demo/sample.ts";
import { startGitHub } from "../../../sim/github/index.ts";
import { startKody } from "../../../sim/kody-process.ts";
import { startModel } from "../../../sim/model/index.ts";
import type { Environment } from "../../config/environment.ts";
import { isModelVariable, settingNames, withoutEmpty } from "../../config/variables.ts";
import { remove } from "../../sandbox/folders.ts";
import { openStore } from "../../store/index.ts";
import { startPrivateRedis } from "../../store/private-redis.ts";

const SCRIPTED_MODEL = "scripted/demo";

/**
 * What the demo may use: the process's own variables, which toolchains and proxies need, and from `.env` only the
 * models'. Nothing that names a real App, Redis or data folder is among them.
 */
export function demoEnvironment(ofProcess: Environment, withDotenv: Environment): Environment {
  const isKodys = (name: string) => settingNames.includes(name) || name.startsWith("KODY_");
  const machine = Object.entries(ofProcess).filter(([name]) => !isKodys(name));
  const models = Object.entries(withoutEmpty(withDotenv)).filter(([name]) => isModelVariable(name));
  // Git would otherwise ask a company's proxy for the simulator.
  const direct = [ofProcess.no_proxy ?? ofProcess.NO_PROXY, "127.0.0.1"].filter(Boolean).join(",");
  return { ...Object.fromEntries([...machine, ...models]), NO_PROXY: direct, no_proxy: direct };
}

export type Stage = Awaited<ReturnType<typeof raiseStage>>;

/** A simulated GitHub, a Redis and the real `kody serve`, all in a folder of their own. */
export async function raiseStage(environment: Environment, onClose: (close: () => unknown) => void) {
  const log = pino({ level: "silent" });
  const folder = await mkdtemp(join(tmpdir(), "kody-demo-"));
  onClose(() => remove(folder));
  // Under root, sandboxes run as another user, who must be able to pass through.
  await chmod(folder, 0o711);

  const github = await startGitHub();
  onClose(() => github.close());
  const redis = await startPrivateRedis({ dataDir: folder, environment, log });
  onClose(() => redis.stop());
  const store = openStore(redis.url, { leaseMs: 0, writesPerHour: 0 }, log);
  onClose(() => store.close());

  const kody = await startKody({
    cwd: folder,
    env: {
      ...environment,
      ...(!environment.KODY_MODEL && (await scriptedModel(folder, onClose))),
      ...github.env,
      REDIS_URL: redis.url.replace("/proc/self/", `/proc/${process.pid}/`),
      KODY_DATA_DIR: join(folder, "data"),
    },
  });
  onClose(() => kody.stop());
  github.webhookUrl = kody.webhookUrl;
  return { folder, github, kody, runs: store.runs };
}

async function scriptedModel(folder: string, onClose: (close: () => unknown) => void): Promise<Environment> {
  const model = await startModel({ record: false });
  onClose(() => model.close());
  model.script(sample.issue.title, sampleTurns);
  const config = join(folder, "server.json");
  await writeFile(config, JSON.stringify({ prices: { [SCRIPTED_MODEL]: { input: 0, output: 0 } } }));
  return { KODY_SERVER_CONFIG: config, KODY_MODEL: SCRIPTED_MODEL, SCRIPTED_BASE_URL: `${model.url}/v1` };
}
