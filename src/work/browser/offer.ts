import { z } from "zod";
import { findChromium } from "../../sandbox/browser.ts";
import type { Work } from "../work.ts";

const pageFile =
  /\.(html?|css|s[ac]ss|less|[jt]sx|vue|svelte|astro|erb|haml|slim|h?eex|twig|j2|jinja2?|njk|hbs|ejs|pug|liquid|templ|gohtml|cshtml|razor|jsp|blade\.php)$/i;
const scriptFile = /\.m?[jt]s$/i;
/** Nearly every library has a page or a style sheet in one of these. */
const aside =
  /(^|\/)(_*tests?_*|spec|e2e|fixtures?|testdata|docs?|vendor|third_party|node_modules|coverage|bench(marks?)?)\/|\.(test|spec)\./i;

const reviewedSchema = z.object({ pr: z.object({ mergeBase: z.string(), head: z.object({ sha: z.string() }) }) });

/** Whether a project has a web page. Given a change to judge, whether that can alter one. */
export function concernsPage(paths: Iterable<string>, changed?: string[]): boolean {
  if (changed?.some((path) => pageFile.test(path) && (!aside.test(path) || /(^|\/)docs?\//.test(path)))) return true;
  if (changed && !changed.some((path) => scriptFile.test(path) && !aside.test(path))) return false;
  for (const path of paths) if (pageFile.test(path) && !aside.test(path)) return true;
  return false;
}

/** The Chromium for this agent, if a browser is of use to it and there is one. Every turn pays for a tool's description. */
export async function chromiumFor(work: Work, scope: string): Promise<string | undefined> {
  const { mirror, checkout, attempt, grants } = work;
  const gave = attempt.journal.all("step").flatMap((step) => (step.scope === scope ? [step.gave] : []));
  const pull = gave.flatMap((facts) => reviewedSchema.safeParse(facts).data?.pr ?? []).at(-1);
  const commit = pull?.head.sha ?? attempt.catalog.commit;
  await mirror.ensure(commit);
  const changes = pull && !checkout.isWritable ? await mirror.changes(pull.mergeBase, commit) : undefined;
  if (
    !concernsPage(
      (await mirror.entries(commit)).keys(),
      changes?.map(({ path }) => path),
    )
  )
    return undefined;
  const { project, provision } = await work.provided();
  const installed = project.packages.filter(
    (name) => !provision.missing.some(({ part }) => part === `packages.${name}`),
  );
  return findChromium(grants.mounts, installed);
}
