import { once } from "node:events";
import { join } from "node:path";
import { z } from "zod";
import { sample } from "../../../sim/demo/sample.ts";
import { person, type Repository } from "../../../sim/github/person.ts";
import type { Environment } from "../../config/environment.ts";
import { KodyError } from "../../errors.ts";
import { count, duration } from "../../figures.ts";
import type { RunRecord } from "../../store/run-record.ts";
import { hasStateBlock } from "../../thread/state-block.ts";
import { quote } from "../../workspace/shell.ts";
import { runGatesLocally } from "../local-gates.ts";
import { openTerminal, plain } from "../terminal.ts";
import { followRun } from "./follow.ts";
import { copyRepository, findRepository, type OwnRepository, savePatch } from "./own-repository.ts";
import { createScreen, type Screen } from "./screen.ts";
import { demoEnvironment, raiseStage, type Stage } from "./stage.ts";

const MAINTAINER = "you";
const TITLE_LIMIT = 100;
/** GitHub's limit on an issue's body. */
const TASK_LIMIT = 65_536;
const INTERRUPTED = 130;

interface DemoOptions {
  repo?: string;
  task?: string;
}

interface Show {
  stage: Stage;
  screen: Screen;
  environment: Environment;
  isInteractive: boolean;
  signal: AbortSignal;
}

/** `kody demo`: one command's whole way, on a simulated GitHub. Gives the exit code. */
export async function demo(ofProcess: Environment, withDotenv: Environment, options: DemoOptions): Promise<number> {
  const environment = demoEnvironment(ofProcess, withDotenv);
  const own = await readOptions(options, environment);
  const terminal = openTerminal(environment);
  const screen = createScreen(terminal);
  const stopping = new AbortController();
  const { signal } = stopping;
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => stopping.abort());
  process.stdout.on("error", () => stopping.abort());

  screen.heading("Kody demo");
  screen.line("GitHub is simulated on this machine. The service, its sandbox, git and the tests are real.");
  screen.line(
    environment.KODY_MODEL
      ? `The model is ${plain(environment.KODY_MODEL)}, from KODY_MODEL.`
      : "KODY_MODEL is not set, so a scripted model replays a fixed answer. To watch a real one, set KODY_MODEL and its key.",
  );
  screen.gap();

  const closers: (() => unknown)[] = [];
  try {
    const stage = await raiseStage(environment, (close) => closers.unshift(close));
    void stage.kody.ended.catch((error) => stopping.abort(error));
    screen.done("Started the simulator, Redis and kody serve");
    const show = { stage, screen, environment, isInteractive: terminal.isInteractive, signal };
    const run = await (own ? workOnOwn(show, own.repository, own.task) : workOnSample(show));
    if (terminal.isInteractive) await serveDashboard(show, run);
    screen.gap();
    return run.status === "succeeded" ? 0 : 1;
  } catch (error) {
    if (!signal.aborted) throw error;
    if (signal.reason instanceof KodyError) throw signal.reason;
    return INTERRUPTED;
  } finally {
    for (const close of closers) await close();
  }
}

async function readOptions({ repo, task }: DemoOptions, environment: Environment) {
  if (repo === undefined && task === undefined) return undefined;
  if (!repo || !task?.trim()) {
    throw new KodyError("input", "--repo and --task go together, and neither may be empty.", {
      hint: 'For example: kody demo --repo ~/shop --task "Round totals to whole cents"',
    });
  }
  if (task.length > TASK_LIMIT) throw new KodyError("input", `--task is longer than ${TASK_LIMIT} characters.`);
  if (!environment.KODY_MODEL) {
    throw new KodyError("settings", "KODY_MODEL: is not set, and the scripted model can only fix the demo's own bug.", {
      hint: "Set it with its key, such as KODY_MODEL=anthropic/claude-sonnet-5-5 and ANTHROPIC_API_KEY.",
    });
  }
  return { repository: await findRepository(repo, environment), task: task.trim() };
}

async function workOnSample(show: Show): Promise<RunRecord> {
  const { stage, screen, environment, signal } = show;
  const repo = await person(stage.github, MAINTAINER).createRepo({ name: sample.name, files: sample.files });
  screen.done(`Made ${repo.fullName}, a small project with a bug`);
  const commit = (await repo.tip()) ?? "";
  const before = await runGatesLocally({ repo, commit, dataDir: join(stage.folder, "base"), environment, signal });
  const verdicts = before.map(({ name, passed }) => `${name} ${passed ? "passes" : "fails"}`);
  screen.done(`Ran its gates before any change: ${verdicts.join(", ")}`);

  const { run, pull } = await work(show, repo, sample.issue);
  if (pull) {
    screen.heading("The diff");
    screen.diff(await repo.diff(pull.number));
  }
  screen.heading("The gates");
  screen.gates(`Before, on ${repo.defaultBranch} at ${commit.slice(0, 7)}`, before);
  if (pull && run.progress.gates)
    screen.gates(`After, on the pull request at ${pull.head.sha.slice(0, 7)}`, run.progress.gates);

  conclude(screen, run);
  screen.line('On your own code:  kody demo --repo PATH --task "…"');
  screen.line("On real GitHub:    kody serve");
  return run;
}

async function workOnOwn(show: Show, own: OwnRepository, task: string): Promise<RunRecord> {
  const { stage, screen, environment } = show;
  const copy = await copyRepository(own, person(stage.github, MAINTAINER), join(stage.folder, "copy.git"), environment);
  screen.done(`Copied ${count(own.paths.length, "file")} from ${plain(own.root)}, uncommitted changes included`);

  const title = [...(task.split(/[\r\n]/)[0] ?? "")].slice(0, TITLE_LIMIT).join("");
  const { run, pull } = await work(show, copy.repo, { title, body: task });
  const patch = pull ? await copy.patchOf(pull.head.ref) : await stage.runs.patch(run.id);
  const path = patch && (await savePatch(own, patch));
  if (patch) {
    screen.heading("The diff");
    screen.diff(patch.toString());
  }
  if (run.progress.gates) {
    screen.heading("The gates");
    screen.gates("With the change", run.progress.gates);
  }

  conclude(screen, run);
  if (path) {
    screen.line(
      `Your repository is untouched. To apply ${run.status === "succeeded" ? "the change" : "the work so far"}:`,
    );
    screen.toCopy(["git", "-C", own.root, "apply", path].map(quote).join(" "));
  } else screen.line("Nothing was changed, so there is no patch.");
  return run;
}

/** Opens the issue, follows the run, and shows the thread as it then stands. */
async function work(show: Show, repo: Repository, text: { title: string; body: string }) {
  const { screen } = show;
  const { number } = await repo.openIssue(text);
  screen.done(`Opened issue #${number}: ${plain(text.title)}`);
  screen.heading("The run");
  const run = await followRun({ ...show, repo, issue: number });

  screen.heading("The thread");
  screen.post(`Issue #${number} · ${text.title}`, text.body);
  for (const comment of await repo.comments(number)) {
    const { user, body } = comment;
    const eyes = (await repo.reactions(comment)).includes("eyes") ? "  👀" : "";
    screen.post(user.login + eyes, hasStateBlock(body) ? body.slice(0, body.lastIndexOf("<details>")) : body);
  }
  const [pull] = await repo.pulls();
  if (pull) screen.post(`Pull request #${pull.number} · ${pull.title}`, pull.body ?? "");
  return { run, pull };
}

function conclude(screen: Screen, { status, createdAt, endedAt = Date.now(), wait }: RunRecord): void {
  screen.heading("The result");
  const outcome = wait
    ? `The run waits for ${plain(wait.label)}. In a terminal, the demo lets you reply.`
    : `The run ${status === "succeeded" || status === "failed" ? status : `was ${status}`}, ${duration(endedAt - createdAt)} after the comment.`;
  screen.done(outcome, status === "succeeded");
  screen.gap();
}

async function serveDashboard({ stage: { kody, github }, screen, signal }: Show, run: RunRecord): Promise<void> {
  const answer = await fetch(`${kody.url}/api/sign-in-links`, {
    method: "POST",
    headers: { authorization: `Bearer ${github.env.KODY_ADMIN_TOKEN}`, "content-type": "application/json" },
    body: JSON.stringify({ next: `/runs/${run.id}` }),
  });
  const { url } = z.object({ url: z.string() }).parse(await answer.json());
  screen.heading("The dashboard");
  screen.line("This link signs you in, once, and shows the run. Ctrl-C ends the demo and removes its files.");
  screen.toCopy(new URL(url, kody.url).href);
  if (!signal.aborted) await once(signal, "abort");
}
