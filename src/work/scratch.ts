import { posix } from "node:path";
import type { Change, GitReader } from "../git/types.ts";

const leftover =
  /\.(orig|rej|bak|backup|tmp|swp|log|pyc|o|class|tsbuildinfo|prof)$|~$|^(nohup\.out|a\.out|\.DS_Store|\.coverage)$/;
const outputFolder = /^(.*?\/)??(dist|build|_build|out|target|coverage|htmlcov|\.nyc_output|\.next|tmp|temp|scratch)\//;
const scratchName = /^(test[_-])?(repro|reproduce|reproduction|scratch|tmp)\d*([_.-]|$)/i;
/** These are ordinary names for a module, and suspect only at the root. */
const tryOut =
  /^((debug|temp|check|verify|try|test|fix|patch|demo)(\d*|[_-].*)\.(py|[cm]?[jt]s|sh|rb)|(out|output|results?)\.(txt|json)|.*\.(patch|diff)|\w+_(SUMMARY|NOTES|PLAN)\.md)$/;
const testData = /(^|\/)(_*fixtures?_*|testdata|test-data|resources|__snapshots__)\//;

/** The new files that look like an agent's scratch or a build's output, unless the repository keeps their like there. */
export async function findScratch(git: GitReader, base: string, changes: Change[]): Promise<string[]> {
  const suspects = changes.flatMap(({ path, status }) => {
    const likeness = status === "added" && !testData.test(path) && suspicion(path);
    return likeness ? [{ path, likeness }] : [];
  });
  if (suspects.length === 0) return [];
  const kept = new Set([...(await git.entries(base)).keys()].map(suspicion));
  return suspects.filter(({ likeness }) => !kept.has(likeness)).map(({ path }) => path);
}

/** Why a path is suspect, in words that are the same for files of one kind in one place. */
function suspicion(path: string): string | undefined {
  const { dir, base: name, ext } = posix.parse(path);
  const folder = outputFolder.exec(path)?.[0];
  if (folder && !/(^|\/)(src|lib|internal|pkg|cmd|docs?)\//.test(folder)) return folder;
  if (leftover.test(name)) return `${dir}/*${ext || name}`;
  if (scratchName.test(name) || (dir === "" && tryOut.test(name))) return `${dir}/${/^[a-z]*/i.exec(name)}*${ext}`;
  return undefined;
}
