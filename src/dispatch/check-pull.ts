import { z } from "zod";
import { repoConfigFile } from "../config/repo-config.ts";
import { SHARED_FOLDER, SHARED_REPO } from "../config/shared-config.ts";
import { renderPost } from "../github/posts.ts";
import { getPull } from "../github/pulls.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { fenced } from "../github/safe-text.ts";
import { type Finding, findingsOf, formatFinding, hasErrors, summarize } from "../profile/check.ts";
import { REPO_PROFILES_FOLDER } from "../profile/folders.ts";
import type { EventOf } from "../services/events.ts";
import type { WorkerServices } from "../services/services.ts";
import { catalogAt } from "../services/shared-source.ts";
import { steps } from "../steps/index.ts";
import { taskNumberOf } from "../thread/tasks.ts";
import { commandWords } from "../thread/wording/commands.ts";
import { loadCatalog, noteUse } from "./repositories.ts";

const CHECK_NAME = "kody check";
/** GitHub takes 65,535 bytes, and a character can be three. */
const SUMMARY_LIMIT = 20_000;

const filesSchema = z.array(z.object({ filename: z.string(), previous_filename: z.string().optional() }));
const checkRunSchema = z.object({ id: z.number() });

const isKodyFile = (path = "") =>
  path === repoConfigFile || [REPO_PROFILES_FOLDER, SHARED_FOLDER].some((folder) => path.startsWith(`${folder}/`));

/** `kody check` as a check run, once for each head. The head's files are parsed, and nothing in them runs. */
export async function checkPull(services: WorkerServices, event: EventOf<"pull-updated">): Promise<void> {
  const { repo, subject, head } = event;
  const { github, store, settings } = services;
  const api = github.forRepo(repo);
  if (await cannotTouchKodyFiles(services, api, event)) return;
  const files = await api.list(`pulls/${subject.number}/files`, filesSchema);
  if (!files.some((file) => isKodyFile(file.filename) || isKodyFile(file.previous_filename))) return;
  if ((await getPull(api, subject.number)).head.sha !== head) return;

  async function look() {
    const query = { check_name: CHECK_NAME, app_id: settings.app.id };
    const page = await api.get(`commits/${head}/check-runs`, z.object({ check_runs: z.array(checkRunSchema) }), query);
    return page.check_runs[0];
  }

  await noteUse(services, repo);
  await store.locks.with(`check:${repo.id}:${head}`, async () => {
    if (await look()) return;
    const findings = await findingsAt(services, api, head);
    const errorsFirst = findings.toSorted((a, b) => Number(b.level === "error") - Number(a.level === "error"));
    const text = findings.length > 0 ? fenced(errorsFirst.map(formatFinding).join("\n")) : commandWords.usesDefaults;
    const checkRun = {
      name: CHECK_NAME,
      head_sha: head,
      status: "completed",
      conclusion: hasErrors(findings) ? "failure" : "success",
      output: { title: summarize(findings), summary: renderPost(api, { text }, SUMMARY_LIMIT) },
    };
    await api.create("check-runs", checkRun, checkRunSchema, look);
  });
}

/** Of the files that the pull request can change. Only in the owner's `.github` are the shared ones among them. */
async function findingsAt(services: WorkerServices, api: RepoApi, head: string): Promise<Finding[]> {
  const { repo } = api;
  if (repo.name.toLowerCase() === SHARED_REPO)
    return findingsOf(await catalogAt(services, api, head, { repo, commit: head }), steps);
  const catalog = await loadCatalog(services, api, head);
  return findingsOf({ ...catalog, sources: catalog.sources.filter(({ isShared }) => !isShared) }, steps);
}

/** Kody's own pushes hold those files back unless the config allows some paths, and knowing that saves a request. */
async function cannotTouchKodyFiles(services: WorkerServices, api: RepoApi, event: EventOf<"pull-updated">) {
  const { repo, sender, subject } = event;
  if (!(await api.isKody(sender)) || !(await api.isKody(subject.author))) return false;
  const run = await services.store.runs.latest({ repoId: repo.id, number: await taskNumberOf(services, api, subject) });
  const catalog = run && (await catalogAt(services, api, run.request.commit, undefined));
  return catalog?.config.allowPaths.length === 0;
}
