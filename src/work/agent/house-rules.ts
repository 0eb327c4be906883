import { posix } from "node:path";
import picomatch from "picomatch";
import { asShown } from "../../agent/tools/index.ts";
import type { Tool } from "../../agent/types.ts";
import { hasCode } from "../../errors.ts";
import type { GitReader } from "../../git/types.ts";
import { splitFrontMatter } from "../../profile/agent-settings.ts";
import { WORKSPACE_PATH } from "../../sandbox/types.ts";
import { bullets, sections } from "../../thread/wording/markdown.ts";

/** The instructions that a repository keeps for coding agents, in the forms of the usual ones. */

const LIMITS = { files: 200, each: 30_000, always: 60_000, importDepth: 5, skills: 50 };

const folderRules = /^(.*\/)?(AGENTS|CLAUDE)\.md$/;
const rootRules = /^(\.claude\/CLAUDE\.md|\.github\/copilot-instructions\.md|\.cursorrules|GEMINI\.md)$/;
const globRules = /^(\.github\/instructions\/.+\.instructions\.md|\.cursor\/rules\/.+\.mdc?|\.claude\/rules\/.+\.md)$/;
const skillFile = /^\.(agents|claude|github|cursor)\/skills\/[^/]+\/SKILL\.md$/;
const contributing = /^(\.github\/|docs\/)?contributing(\.(md|rst|txt))?$/i;
/** Other projects' files, whose rules are not this one's. */
const foreign = /(^|\/)(node_modules|vendor|third_party|fixtures|testdata)\//;

interface Rule {
  path: string;
  text: string;
  /** The files that it is for. Undefined: all. */
  globs?: string[] | undefined;
}

export interface HouseRules {
  /** For the prompt: the rules that always hold, and where the others are. */
  block: string;
  scoped: Rule[];
}

export async function readHouseRules(git: GitReader, commit: string): Promise<HouseRules> {
  const paths = [...(await git.entries(commit)).keys()];
  const find = (...patterns: RegExp[]) =>
    paths.filter((path) => patterns.some((pattern) => pattern.test(path)) && !foreign.test(path));
  async function read(path: string): Promise<string> {
    const text = await git
      .readFile(commit, path)
      .catch((error) => (hasCode(error, "limit") ? "" : Promise.reject(error)));
    return (text ?? "").replace(/^\uFEFF/, "").replaceAll("\r\n", "\n");
  }

  const shallowFirst = find(folderRules, rootRules, globRules).sort(
    (a, b) => a.split("/").length - b.split("/").length,
  );
  const files = await Promise.all(
    shallowFirst.slice(0, LIMITS.files).map(async (path) => ({ path, ...splitFrontMatter(await read(path)) })),
  );
  const rules: Rule[] = [];
  const onRequest: string[] = [];
  async function add(rule: Rule, depth: number): Promise<void> {
    // Many repositories keep one file as a copy of another, or import it.
    const isKnown = rules.some(
      ({ text, globs }) => text === rule.text && (!globs || String(globs) === String(rule.globs)),
    );
    if (!rule.text || isKnown) return;
    rules.push(rule);
    for (const path of depth < LIMITS.importDepth ? importsOf(rule).filter((path) => paths.includes(path)) : [])
      await add({ path, text: (await read(path)).trim(), globs: rule.globs }, depth + 1);
  }
  for (const { path, body, description, field } of files) {
    const globs = scopeOf(path, field);
    if (globs?.length === 0) onRequest.push(`${path}: ${description}`);
    else await add({ path, text: body, globs }, 0);
  }
  for (const path of find(skillFile).slice(0, LIMITS.skills))
    onRequest.push(`${path}: ${splitFrontMatter(await read(path)).description}`);

  const always = rules.filter(({ globs }) => !globs).map(show);
  const [guide] = find(contributing);
  const block = sections(
    sections(...always).slice(0, LIMITS.always),
    onRequest.length > 0 &&
      `# The repository's guides\n\nRead one when it fits your task:\n${bullets(onRequest.map((line) => line.slice(0, 400)))}`,
    guide && `${guide} says how changes are made here.`,
  );
  return { block, scoped: rules.filter(({ globs }) => globs) };
}

const show = ({ path, text }: Rule) => `# The repository's ${path}\n\n${text.slice(0, LIMITS.each)}`;

/** Undefined for a rule that always holds, and none for one that the agent must ask for. */
function scopeOf(path: string, field: (name: string) => unknown): string[] | undefined {
  const folder = rootRules.test(path) ? "" : folderRules.exec(path)?.[1];
  if (!globRules.test(path)) return folder ? [`${folder.replace(/[^\w/.-]/g, "\\$&")}**`] : undefined;
  const listed = [field("applyTo") ?? field("globs") ?? field("paths") ?? []]
    .flat()
    .flatMap((text) => String(text).split(/,(?![^{]*\})/));
  const patterns = listed.map((glob) => glob.trim()).filter(Boolean);
  const isAlways =
    field("alwaysApply") === true || patterns.includes("**") || (path.startsWith(".claude/") && patterns.length === 0);
  return isAlways ? undefined : patterns.map((glob) => (glob.includes("/") ? glob : `**/${glob}`));
}

/** `@path`, outside code, from the folder of the file that has it. */
function importsOf({ path, text }: Rule): string[] {
  const prose = text.replace(/```[\s\S]*?```|`[^`\n]*`/g, "");
  return [...prose.matchAll(/(?<!\S)@([\w./-]*\w)/g)].map(([, target = ""]) => posix.join(posix.dirname(path), target));
}

/** The same tools, but each rule for some files follows the result of the first call that names one of them. */
export function withScopedRules(tools: Tool[], rules: Rule[]): Tool[] {
  const untold = new Map(rules.map((rule) => [rule, picomatch(rule.globs ?? [], { dot: true })]));
  return tools.map((tool) => ({
    ...tool,
    async run(input, ...rest) {
      const output = await tool.run(input, ...rest);
      const words = String(input.path ?? input.command ?? "").match(/[\w@./-]+/g) ?? [];
      const named = words.map((word) => posix.relative(WORKSPACE_PATH, posix.resolve(WORKSPACE_PATH, word)));
      const due = [...untold].filter(([, matches]) => named.some((path) => matches(path))).map(([rule]) => rule);
      for (const rule of due) untold.delete(rule);
      if (due.length === 0) return output;
      const { text, images } = asShown(output);
      return { text: sections(text, "These rules hold for those files.", ...due.map(show)), images };
    },
  }));
}
