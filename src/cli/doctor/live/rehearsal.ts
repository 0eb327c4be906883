import { chmod, mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { pino } from "pino";
import { z } from "zod";
import { call, startModel, submit } from "../../../../sim/model/index.ts";
import { serverConfigSchema } from "../../../config/server-config.ts";
import type { Settings } from "../../../config/settings.ts";
import { KodyError } from "../../../errors.ts";
import { duration } from "../../../figures.ts";
import { listDeliveries, readDeliveryPayload } from "../../../github/deliveries.ts";
import { branchTip } from "../../../github/lookups.ts";
import { listComments } from "../../../github/posts.ts";
import { getPull } from "../../../github/pulls.ts";
import { listInlineComments } from "../../../github/reviews.ts";
import { commentSchema, pullSchema, userSchema } from "../../../github/schemas.ts";
import { parseAnswer } from "../../../github/transport.ts";
import { receive } from "../../../handlers/receive.ts";
import { remove } from "../../../sandbox/folders.ts";
import { note, ok } from "../../../server/health/finding.ts";
import type { Services } from "../../../services/services.ts";
import { startPrivateRedis } from "../../../store/private-redis.ts";
import { demoEnvironment } from "../../demo/stage.ts";
import type { OnStop } from "../../parts.ts";
import { makeDataFolder } from "../../roles.ts";
import { wire } from "../../wiring.ts";
import { prepareWorker } from "../../worker.ts";
import { type Assumption, confirm } from "./assumptions.ts";
import { FILE, type Scratch } from "./scratch.ts";

const RUN_TIMEOUT_MS = 180_000;
const POLL_MS = 100;

const payloadSchema = z.looseObject({ comment: commentSchema.loose(), repository: z.looseObject({}) });
type Payload = z.infer<typeof payloadSchema>;

/**
 * A second Kody, with the real App and sandbox but its own Redis and files, and a scripted model. It hears only what it
 * is handed, so it cannot act on anyone's real command. The Kody in service ignores these, as they are its App's own.
 */
export async function startUnderstudy(real: Settings, title: string, onStop: OnStop): Promise<Services> {
  const log = pino({ level: "silent" });
  const folder = await mkdtemp(join(tmpdir(), "kody-doctor-"));
  onStop(() => remove(folder));
  // Under root, sandboxes run as another user, who must be able to pass through.
  await chmod(folder, 0o711);

  const model = await startModel({ record: false });
  onStop(() => model.close());
  const finding = { severity: "minor", path: FILE, line: 1, title: "A test of an inline comment" };
  model.script(title, ({ tools, turn }) => {
    if (JSON.stringify(tools).includes("findings")) return submit({ summary: "A test.", findings: [finding] });
    if (turn === 0) return call("bash", { command: `echo checked > ${FILE}` });
    return submit({ summary: "A test.", commit_message: `chore: ${title}` });
  });

  const scripted = { KODY_MODEL: "scripted/doctor", SCRIPTED_BASE_URL: `${model.url}/v1` };
  const settings = {
    ...real,
    dataDir: join(folder, "data"),
    publicUrl: undefined,
    // No webhook wakes a run here.
    sweepMs: 2000,
    serverConfig: { ...serverConfigSchema.parse({}), sandbox: real.serverConfig.sandbox },
    environment: { ...demoEnvironment(real.environment, {}), ...scripted },
  };
  await makeDataFolder(settings);
  const redis = await startPrivateRedis({ ...settings, log });
  onStop(() => redis.stop());
  const wiring = wire(settings, redis.url, log, onStop);
  const takeJobs = await prepareWorker(wiring, { fetchesDeliveries: false });
  await takeJobs();
  return wiring.services;
}

/** The steps of a command's real path, in order. Each builds on those before it. */
export function rehearsal(kody: Services): Assumption[] {
  let heard: Payload | undefined;
  let pull: number | undefined;

  async function command(scratch: Scratch, name: string) {
    confirm(pull, "There is no pull request to try it on.");
    await carryOut(kody, scratch, await say(scratch, pull, `@kody ${name}`));
    return getPull(scratch.api, pull);
  }

  return [
    {
      claim: "Kody hears a comment in GitHub's list of deliveries",
      ifNot:
        "A command whose webhook does not arrive is lost. Give the App a webhook address that GitHub can reach, or a relay.",
      async test(scratch) {
        const since = Date.now();
        heard = await say(scratch, scratch.issue, "@kody implement");
        const { comment } = heard;
        const found = await scratch.eventually(() => findDelivery(scratch, comment));
        confirm(found, `It is not listed after ${duration(Date.now() - since)}.`);
        heard = found.payload;
        const webhook = found.status >= 200 && found.status < 300 ? "arrived" : `did not arrive (${found.status})`;
        return ok(`listed after ${duration(Date.now() - since)}; its webhook ${webhook}`);
      },
    },
    {
      claim: "`implement` pushes a commit in the App's name, and opens a pull request",
      ifNot: "Kody cannot deliver work here.",
      async test(scratch) {
        const { api, base } = scratch;
        const took = await carryOut(kody, scratch, heard ?? (await say(scratch, scratch.issue, "@kody implement")));
        const pulls = await api.get("pulls", z.array(pullSchema), { base });
        const opened = pulls.find(({ head }) => head.ref !== scratch.branchName("probe"));
        confirm(opened, "The run succeeded, and GitHub lists no pull request.");
        pull = opened.number;
        const { author } = await api.get(`commits/${opened.head.sha}`, z.object({ author: userSchema }));
        confirm(await api.isKody(author), "GitHub does not credit the commit to the App.");
        return ok(`#${pull}, in ${duration(took)}`);
      },
    },
    {
      claim: "`review` posts an inline comment",
      ifNot: "Kody cannot review here.",
      async test(scratch) {
        if (!pull) return note("there is no pull request");
        await command(scratch, "review");
        confirm((await listInlineComments(scratch.api, pull)).length > 0, "The review has no inline comment.");
        return ok(`on #${pull}`);
      },
    },
    {
      claim: "`merge` merges the pull request",
      ifNot: "Kody cannot merge here.",
      async test(scratch) {
        if (!pull) return note("there is no pull request");
        const before = await branchTip(scratch.api, scratch.base);
        confirm((await command(scratch, "merge")).merged_at, "The run succeeded, and the pull request is not merged.");
        confirm((await branchTip(scratch.api, scratch.base)) !== before, "The base branch has not moved.");
        return ok(`into ${scratch.base}`);
      },
    },
  ];
}

/** Posts a comment, and gives what its webhook would hold. */
async function say({ api }: Scratch, number: number, body: string): Promise<Payload> {
  const comment = await api.send("POST", `issues/${number}/comments`, { body });
  const [issue, repository] = await Promise.all([api.get(`issues/${number}`, z.unknown()), api.get("", z.unknown())]);
  const installation = { id: api.repo.installationId };
  return parseAnswer(payloadSchema, { action: "created", installation, repository, issue, comment }, "a comment");
}

async function findDelivery({ app, api }: Scratch, comment: Payload["comment"]) {
  for (const delivery of await listDeliveries(app, Date.parse(comment.created_at) - 1000)) {
    if (delivery.repository_id !== api.repo.id || delivery.event !== "issue_comment") continue;
    const payload = payloadSchema.safeParse(await readDeliveryPayload(app, delivery)).data;
    if (payload?.comment.id === comment.id) return { payload, status: delivery.status_code };
  }
  return undefined;
}

/** Hands Kody the comment as another bot's, with the checks' own branch as the default one. Gives the time it took. */
async function carryOut(kody: Services, scratch: Scratch, { comment, repository, ...rest }: Payload): Promise<number> {
  const { runs, inbox } = kody.store;
  const [since, [earlier]] = [Date.now(), await runs.recent(1)];
  const payload = {
    ...rest,
    sender: scratch.commander,
    comment: { ...comment, user: scratch.commander, performed_via_github_app: null },
    repository: { ...repository, default_branch: scratch.base },
  };
  await receive(kody, { name: "issue_comment", id: `doctor-${comment.id}`, payload });

  for (let waitsFor = "its turn"; ; await delay(POLL_MS, undefined, { signal: scratch.options.signal })) {
    confirm(
      Date.now() - since < RUN_TIMEOUT_MS,
      `After ${duration(RUN_TIMEOUT_MS)} the run still waits for ${waitsFor}.`,
    );
    if ((await inbox.threads()).length > 0) continue;
    const [run] = await runs.recent(1);
    if (!run || run.id === earlier?.id) {
      const reply = (await listComments(scratch.api, z.object({ number: z.number() }).parse(rest.issue).number)).at(-1);
      throw new KodyError("github", `No run started. ${reply?.id === comment.id ? "" : reply?.body}`);
    }
    waitsFor = run.wait?.label ?? run.progress.activity ?? "GitHub";
    if (!run.end || (await runs.unreported(Number.MAX_SAFE_INTEGER)).length > 0) continue;
    confirm(run.status === "succeeded", run.end.headline);
    return Date.now() - since;
  }
}
