import { randomBytes } from "node:crypto";
import { createInterface } from "node:readline/promises";
import { pino } from "pino";
import type { Environment } from "../../../config/environment.ts";
import { isEnterpriseServer } from "../../../config/github-urls.ts";
import { readAppCredentials, readBaseSettings, type Settings } from "../../../config/settings.ts";
import { KodyError, toFailure } from "../../../errors.ts";
import { count } from "../../../figures.ts";
import { createGitHubApp } from "../../../github/app.ts";
import { createRedactor } from "../../../github/safe-text.ts";
import { fullName } from "../../../github/schemas.ts";
import { type Finding, fail, failureOf, ok } from "../../../server/health/finding.ts";
import { secretsIn } from "../../../services/live-settings.ts";
import { startParts } from "../../parts.ts";
import { openTerminal, plain } from "../../terminal.ts";
import { type Assumption, assumptions } from "./assumptions.ts";
import { deliveryAssumptions } from "./delivery.ts";
import { FORK_TITLE } from "./fork-push.ts";
import { tryModels } from "./models.ts";
import { rehearsal, startUnderstudy } from "./rehearsal.ts";
import { findRepository, patiently, Scratch } from "./scratch.ts";

const PATIENCE_MS = 120_000;
const CELL_LIMIT = 500;
const INTERRUPTED = 130;
const results = { ok: "holds", note: "not tested", fail: "FAILS" };

type Row = [check: string, Finding];

const log = pino({ level: "silent" });

/** `kody doctor --live`: tries Kody on the real GitHub and the real models. Gives the exit code. */
export async function liveDoctor(environment: Environment, given: { live: string; yes?: boolean }): Promise<number> {
  const { owner, name } = parseName(given.live);
  const settings = await readLiveSettings(environment);
  const secrets = Object.entries(settings.environment).filter(([key]) => /KEY|TOKEN|SECRET|PASSWORD|HEADERS/.test(key));
  const redact = createRedactor([...secretsIn(settings), ...secrets.map(([, value = ""]) => value)]);
  const app = createGitHubApp({ settings, log, redact, pacer: { take: async () => 0, pause: async () => {} } });
  const repo = await findRepository(app, owner, name);
  if (!(await app.serves(repo.owner)))
    throw new KodyError("input", `Kody does not serve ${repo.owner}.`, { hint: "List it in KODY_ALLOWED_OWNERS." });
  if (!given.yes) await askForConsent(fullName(repo));

  const stopping = new AbortController();
  const { signal } = stopping;
  for (const event of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(event, () => stopping.abort());
  process.stdout.on("error", () => stopping.abort());
  const scratch = new Scratch(app, app.forRepo(repo), {
    apiUrl: settings.apiUrl,
    patienceMs: PATIENCE_MS,
    signal,
    environment,
  });

  const { print } = openTerminal(environment);
  const cell = (text: string) =>
    plain(redact(text))
      .replace(/\s+/g, " ")
      .slice(0, CELL_LIMIT)
      .replace(/[\\|<]/g, "\\$&");
  const site = isEnterpriseServer(settings.serverUrl)
    ? "Enterprise Server"
    : new URL(settings.serverUrl).hostname.split(".").slice(-2).join(".");
  print(
    `kody doctor --live, on ${site} and Node ${process.versions.node}, in a ${repo.private ? "private" : "public"} repository\n`,
  );
  print("| Result | Check | Seen |\n| --- | --- | --- |");
  let failures = 0;
  for await (const [check, { level, text, fix }] of allRows(settings, scratch)) {
    print(
      `| ${results[level]} | ${cell(check)} | ${[text, fix].flatMap((part) => (part ? cell(part) : [])).join(" ")} |`,
    );
    if (level === "fail") failures++;
  }
  if (signal.aborted) return INTERRUPTED;
  print(
    failures > 0
      ? `\n${count(failures, "check")} failed. The table holds no secret: please paste it into a bug report.`
      : "\nNothing failed.",
  );
  return failures > 0 ? 1 : 0;
}

async function* allRows(settings: Settings, scratch: Scratch): AsyncGenerator<Row> {
  try {
    const kody = await startParts(log, (onStop) => startUnderstudy(settings, scratch.title, onStop));
    try {
      await scratch.open();
      yield* testEach(rehearsal(kody.value), scratch);
    } finally {
      await kody.stop();
    }
    yield* testEach([...assumptions, ...deliveryAssumptions], scratch);
  } catch (error) {
    yield ["The checks can start", failureOf(error, "Run `kody doctor` to see what Kody lacks.")];
  }
  const left = await scratch.cleanUp();
  yield [
    "Its branches and labels are deleted, and its threads closed",
    left.length > 0 ? fail(`Left: ${left.join("; ")}.`, `Remove what has ${scratch.id} in its name.`) : ok("all"),
  ];
  yield* tryModels(settings, scratch.options.signal);
}

export async function* testEach(list: Assumption[], scratch: Scratch): AsyncGenerator<Row> {
  const { signal } = scratch.options;
  for (const { claim, ifNot, test } of list) {
    if (signal.aborted) return;
    const finding = await patiently(() => test(scratch), signal).catch((error) =>
      fail(toFailure(error).message, ifNot),
    );
    if (!signal.aborted) yield [claim, finding];
  }
}

/** Takes a repository's address too. */
function parseName(text: string): { owner: string; name: string } {
  const [, owner, name] =
    /^(?:https?:\/\/[^/]+\/)?([\w-]+)\/(?!\.\.?\/?$)([\w.-]+?)(?:\.git)?\/?$/.exec(text.trim()) ?? [];
  if (owner && name) return { owner, name };
  throw new KodyError("input", "--live takes a scratch repository as OWNER/REPO, such as acme/kody-scratch.");
}

async function readLiveSettings(environment: Environment): Promise<Settings> {
  const base = await readBaseSettings(environment);
  if (!base.isSetUp)
    throw new KodyError("settings", "Kody is not set up yet.", {
      hint: "Run `kody serve` and open the link that it prints.",
    });
  return { ...base, app: await readAppCredentials(base.environment), adminToken: randomBytes(24).toString("hex") };
}

/** It asks on standard error, so that the table alone can be saved. */
async function askForConsent(repository: string): Promise<void> {
  process.stderr.write(
    `In ${repository}, this makes an issue, a few branches and two pull requests, and merges one into a branch of its own.\n` +
      "It deletes the branches. The issue and the pull requests stay, closed. Each configured model is paid for two short turns.\n" +
      `An open pull request from a fork that is titled "${FORK_TITLE}" gets one empty commit.\n` +
      "Type the repository's name to go on: ",
  );
  for await (const line of createInterface({ input: process.stdin, terminal: false })) {
    const typed = line.trim().toLowerCase();
    if ([repository, repository.split("/")[1]].some((name) => name?.toLowerCase() === typed)) return;
    break;
  }
  throw new KodyError("input", "\nThat is not its name, so nothing was done.", { hint: "In a script, pass --yes." });
}
