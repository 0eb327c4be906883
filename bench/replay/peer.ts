import { mkdtemp, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { type Answer, call, type SeenRequest, say, startModel } from "../../sim/model/index.ts";
import { now } from "../measure.ts";
import { PEERS_FOLDER, type Peer, peers } from "../peer-harnesses.ts";
import { type Conversation, summarise } from "./bill.ts";
import type { Replay } from "./tasks.ts";

const MINI_FOLDER = join(PEERS_FOLDER, "mini");
const TIMEOUT_SECONDS = 120;

interface Harness extends Pick<Peer, "package" | "version" | "prepare"> {
  turn(turn: Replay["turns"][number]): Answer;
  end: Answer;
}

const miniTurn = (thought: string, command: string) => say(`${thought}\n\n\`\`\`bash\n${command}\n\`\`\``);

/** The version that made the recordings, with its default prompts and its local environment. */
const mini: Harness = {
  package: "mini-swe-agent",
  version: "1.15.0",
  async prepare({ home, work, modelUrl, prompt }) {
    const script = `import sys, yaml
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_path
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel
config = yaml.safe_load(get_config_path("default").read_text())
model = LitellmModel(model_name="openai/scripted", cost_tracking="ignore_errors", model_kwargs={"api_base": sys.argv[1]})
shell = LocalEnvironment(cwd=sys.argv[2], timeout=${TIMEOUT_SECONDS}, **config["environment"])
DefaultAgent(model, shell, **config["agent"]).run(sys.argv[3])
`;
    await writeFile(join(home, "agent.py"), script);
    return {
      command: [join(MINI_FOLDER, "bin/python"), join(home, "agent.py"), `${modelUrl}/v1`, work, prompt],
      env: { OPENAI_API_KEY: "bench-key", LITELLM_LOCAL_MODEL_COST_MAP: "True" },
    };
  },
  turn: ({ thought, command }) => miniTurn(thought, command),
  end: miniTurn("Done.", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"),
};

const withTool = (peer: Peer, asCall: (command: string) => Answer): Harness => ({
  ...peer,
  turn: ({ thought, command }) => ({ ...asCall(command), text: thought }),
  end: say("Done."),
});

export const harnesses = {
  mini,
  pi: withTool(peers.pi, (command) => call("bash", { command })),
  codex: withTool(peers.codex, (cmd) =>
    call("exec_command", { cmd, login: false, yield_time_ms: TIMEOUT_SECONDS * 1000 }),
  ),
};

export async function installMini(): Promise<void> {
  await execa("python3", ["-m", "venv", MINI_FOLDER]);
  await execa(join(MINI_FOLDER, "bin/pip"), ["install", "-q", `${mini.package}==${mini.version}`]);
}

export interface PeerJob {
  name: keyof typeof harnesses;
  /** A checkout with its install in `.venv`. */
  work: string;
  replay: Replay;
}

export const inCheckout = (work: string) => ({
  cwd: work,
  env: { PATH: `${work}/.venv/bin:${process.env.PATH}`, HOME: dirname(work), LANG: "C.UTF-8" },
  extendEnv: false,
});

/** Plays the recording through a peer, and then runs the gate as a bot's workflow would. */
export async function playPeer({
  name,
  work,
  replay,
}: PeerJob): Promise<Conversation & { gates: number; total: number }> {
  const harness = harnesses[name];
  const [model, home] = await Promise.all([startModel({ record: false }), mkdtemp(join(dirname(work), "home-"))]);
  const requests: SeenRequest[] = [];
  model.script("", (request) => {
    requests.push(request);
    const turn = replay.turns[request.turn];
    return turn ? harness.turn(turn) : harness.end;
  });
  const prompt = replay.task.problem_statement;
  const { command, env } = await harness.prepare({ home, work, modelUrl: model.url, prompt });
  const [file, ...args] = command;
  const options = inCheckout(work);
  const startedAt = now();
  await execa(file, args, { ...options, env: { ...options.env, HOME: home, ...env }, stdin: "ignore" });
  const endedAt = now();
  await execa("bash", ["-c", replay.gate], { ...options, reject: false });
  const [gates, total] = [now() - endedAt, now() - startedAt];
  await model.close();
  return { ...summarise(requests, replay.turns.length), gates, total };
}
