import { createInterface } from "node:readline/promises";
import { setTimeout as delay } from "node:timers/promises";
import type { Repository } from "../../../sim/github/person.ts";
import type { Environment } from "../../config/environment.ts";
import { serverConfigSchema } from "../../config/server-config.ts";
import { KodyError } from "../../errors.ts";
import { createProber } from "../../models/prober.ts";
import { journalEntrySchema } from "../../runner/journal.ts";
import type { RunRecord } from "../../store/run-record.ts";
import { plain } from "../terminal.ts";
import type { Screen } from "./screen.ts";
import type { Stage } from "./stage.ts";

const POLL_MS = 50;

interface Watch {
  stage: Stage;
  repo: Repository;
  issue: number;
  screen: Screen;
  environment: Environment;
  /** Whether there is a person who can answer the run's questions. */
  isInteractive: boolean;
  signal: AbortSignal;
}

/** Gives the command, and shows the run until it has ended or waits for a person who is not there. */
export async function followRun(watch: Watch): Promise<RunRecord> {
  const { stage, repo, issue, screen, signal } = watch;
  const { id } = await startRun(watch);
  let shown = 0;
  let waitSeen = "";
  for (; ; await delay(POLL_MS, undefined, { signal })) {
    const run = await stage.runs.get(id);
    if (!run) throw new KodyError("storage", "The run is gone from Redis.");
    const entries = await stage.runs.journal(id, journalEntrySchema, shown);
    shown += entries.length;
    for (const entry of entries) screen.entry(entry, run);

    const isReported = !(await stage.runs.unreported(Number.MAX_SAFE_INTEGER)).some((other) => other.id === id);
    if (!isReported) continue;
    if (run.end) return run;
    const { wait } = run;
    if (!wait || waitSeen === `${wait.key} ${wait.since}`) continue;
    waitSeen = `${wait.key} ${wait.since}`;
    if (wait.kind === "cooldown" && run.progress.turns === 0) await failUnlessAModelWorks(watch);
    screen.line(`Waiting for ${plain(wait.label)}.`);
    if (wait.kind === "cooldown") continue;
    if (!watch.isInteractive) return run;
    screen.post("kody[bot]", wait.comment ?? wait.label);
    await repo.comment(issue, `@kody ${await askForReply(signal)}`);
  }
}

async function startRun({ stage, repo, issue, screen, signal }: Watch): Promise<RunRecord> {
  const command = await repo.comment(issue, "@kody implement");
  screen.line("You comment “@kody implement”.");
  screen.gap();
  for (; ; await delay(POLL_MS, undefined, { signal })) {
    const [comments, reactions] = await Promise.all([repo.comments(issue), repo.reactions(command)]);
    const [run] = await stage.runs.recent(1);
    if (run) return run;
    const reply = comments.find(({ user }) => user.type === "Bot");
    if (reply) throw new KodyError("config", `Kody did not start a run:\n${plain(reply.body)}`);
    if (reactions.includes("confused")) {
      throw new KodyError("config", "`access` in kody.config.json does not let the repository's owner give commands.");
    }
  }
}

/** The service waits out an outage. Here, a model that has never answered most likely has a wrong address. */
async function failUnlessAModelWorks({ environment, signal }: Watch): Promise<void> {
  const { models, probe } = createProber(environment, serverConfigSchema.parse({}));
  const results = await Promise.all(models.map((model) => probe(model, signal)));
  const faults = results.flatMap((result) => (result.ok ? [] : plain(`${result.problem}\n${result.fix}`)));
  if (faults.length > 0 && faults.length === models.length) throw new KodyError("model", faults.join("\n"));
}

async function askForReply(signal: AbortSignal): Promise<string> {
  // Without `terminal`, Ctrl-C stays a signal.
  const lines = createInterface({ input: process.stdin, output: process.stdout, terminal: false });
  try {
    for (;;) {
      const reply = (await lines.question("  Your reply: @kody ", { signal })).trim();
      if (reply) return reply;
    }
  } finally {
    lines.close();
  }
}
