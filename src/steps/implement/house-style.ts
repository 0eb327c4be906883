import { z } from "zod";
import type { GitReader } from "../../git/types.ts";
import { getPull } from "../../github/pulls.ts";
import { fenced } from "../../github/safe-text.ts";
import { defineFact } from "../../runner/step.ts";
import { descriptionIn } from "../../thread/pull-body.ts";
import { bullets, sections } from "../../thread/wording/markdown.ts";
import { branchFact } from "../../work/branch.ts";
import { defineStep } from "../step.ts";
import { targetPullFact } from "../target-pull.ts";

const TITLES_READ = 30;
/** Fewer titles than this show no habit. */
const TITLES_NEEDED = 5;
const TITLES_SHOWN = 6;
const TEMPLATE_LIMIT = 6000;

const templateFile = /^(\.github\/|docs\/)?pull_request_template(\.md|\.txt)?$/i;
const typePrefix = /^(feat|fix|chore|docs|refactor|test|perf|ci|style|build|revert)(\([^()\n]+\))?!?: +/i;

const styleSchema = z.object({ titles: z.array(z.string()), block: z.string() });

export const houseStyleFact = defineFact("houseStyle", styleSchema, { pullRequestBlock: ({ block }) => block });

export const loadHouseStyle = defineStep({
  name: "loadHouseStyle",
  describe:
    "Gives the repository's recent titles and its pull request template, or what Kody's pull request says now, as `pullRequestBlock`.",
  needs: { branch: branchFact },
  uses: { pr: targetPullFact },
  gives: { style: houseStyleFact },
  async run({ work: { mirror }, catalog: { commit }, github }, { branch, pr }) {
    const [titles, template] = await Promise.all([recentTitles(mirror, commit), readTemplate(mirror, commit)]);
    const examples =
      titles.length >= TITLES_NEEDED && `Word titles as these are worded:\n${bullets(titles.slice(0, TITLES_SHOWN))}`;
    if (pr && !pr.isOwn) return { style: { titles, block: examples || "" } };
    // A command on the pull request shows it anyway.
    const open = branch.pull && !pr ? await getPull(github, branch.pull.number) : undefined;
    const block = branch.pull
      ? sections(
          open && `The pull request is titled "${open.title}", and says:\n\n${descriptionIn(open.body) ?? ""}`,
          "If you are asked to change the pull request's title or description, or your work makes one untrue, submit it anew, for the whole change, as `title` or `description`.",
        )
      : template &&
        `Write your summary in the form of this template. ${/\[ \]/.test(template) ? "Tick a box only if you have made it true yourself. " : ""}Leave out what does not apply.\n\n${fenced(template, "markdown")}`;
    return { style: { titles, block: sections(examples, block) } };
  },
});

/** What people's changes were called when they reached the branch, newest first. A merge has that in its body. */
async function recentTitles(git: GitReader, commit: string): Promise<string[]> {
  const log = await git.run([
    "log",
    "-z",
    "--first-parent",
    `--max-count=${TITLES_READ}`,
    "--format=%an%n%s%n%b",
    commit,
  ]);
  return log.split("\0").flatMap((entry) => {
    const [author = "", subject = "", body = ""] = entry.split("\n");
    const title = (subject.startsWith("Merge pull request ") ? body : subject).replace(/ \(#\d+\)$/, "").trim();
    const isRoutine = author.endsWith("[bot]") || /^(Merge |Revert "|(release |bump |v)?\S*\d+\.\d+\S*$)/i.test(title);
    return title && !isRoutine ? title.slice(0, 200) : [];
  });
}

async function readTemplate(git: GitReader, commit: string): Promise<string | undefined> {
  const path = [...(await git.entries(commit)).keys()].find((path) => templateFile.test(path));
  return path && (await git.readFile(commit, path).catch(() => undefined))?.trim().slice(0, TEMPLATE_LIMIT);
}

/** Gives a subject its conventional type, or takes that away, as most of these titles have it. */
export function inHouseStyle(subject: string, titles: string[] = [], type = "chore: "): string {
  if (titles.length < TITLES_NEEDED) return subject;
  const most = (pattern: RegExp, among = titles) =>
    among.filter((title) => pattern.test(title)).length > among.length / 2;
  const bare = subject.replace(typePrefix, "");
  const isCapital = most(
    /^\p{Lu}/u,
    titles.map((title) => title.replace(typePrefix, "")),
  );
  // A name such as `parseArgs` or URL keeps its case.
  const cased = bare.replace(/^\p{L}(?=\p{Ll}* )/u, (first) => (isCapital ? first.toUpperCase() : first.toLowerCase()));
  const own = typePrefix.exec(subject)?.[0];
  if (most(typePrefix)) return `${own ?? typePrefix.exec(type)?.[0] ?? "chore: "}${cased}`;
  return own ? cased : subject;
}
