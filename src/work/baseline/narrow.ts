import { posix } from "node:path";
import type { Gate } from "../../environment/types.ts";
import { quote } from "../../shell.ts";

const MOST_FILES = 200;

interface Change {
  base: string;
  changed: string[];
  /** Every file of the changed tree. */
  paths: string[];
}

/**
 * A test gate cut down to what a change affects. `commands` are those that it comes to. Undefined if its runner
 * cannot be told which tests to run, or none is known to be affected.
 */
export function narrow(gate: Gate, commands: string[], change: Change): Gate | undefined {
  const within = (some: string[]) =>
    some.map((path) => posix.relative(gate.dir ?? "", path)).filter((path) => !path.startsWith("../"));
  const paths = within(change.paths);
  const present = new Set(paths);
  const changed = within(change.changed).filter((path) => present.has(path));
  const [runner = "", another] = commands;
  const line = gate.command.trim();
  if (another || /[\n;|&<>#]/.test(line + runner) || changed.length > MOST_FILES) return undefined;
  const command = narrowed(line, runner, { base: change.base, changed, paths });
  return command ? { ...gate, name: `${gate.name} (narrowed)`, command } : undefined;
}

function narrowed(line: string, runner: string, { base, changed, paths }: Change): string | false {
  const stemOf = (path: string) => posix.parse(path).name;
  const stems = new Set(changed.map(stemOf));
  const testsOf = (test: RegExp) =>
    paths.filter((path) => {
      const [, before, after] = test.exec(posix.basename(path)) ?? [];
      const subject = before ?? after;
      return subject !== undefined && (stems.has(subject) || changed.includes(path));
    });
  const list = (files: string[]) => files.map((file) => quote(`./${file}`)).join(" ");
  const passingOn = /^npm\b/.test(line) && !/ -- /.test(line) ? `${line} --` : line;

  if (/\bvitest\b/.test(runner)) return `${passingOn} --changed ${base}`;
  if (/\bjest\b/.test(runner)) return changed.length > 0 && `${passingOn} --findRelatedTests ${list(changed)}`;
  if (/\bgo test\b.* \.\/\.\.\./.test(line)) {
    const packages = new Set(changed.filter((path) => path.endsWith(".go")).map(posix.dirname));
    return packages.size > 0 && line.replace(" ./...", () => ` ${list([...packages])}`);
  }
  const tests = testsOf(/^(?:test_(.+)|(.+)_test)\.py$/);
  if (/\btox\b/.test(line)) {
    return (
      /\bpytest\b.*posargs/.test(runner) && !/ --( |$)/.test(line) && tests.length > 0 && `${line} -- ${list(tests)}`
    );
  }
  if (/\bpytest\b/.test(line)) {
    const isPath = (word: string) =>
      word === "." || paths.some((path) => `${path}/`.startsWith(`${word.replace(/^\.\/|\/$/g, "")}/`));
    const words = line.split(/ +/);
    const start = words.findIndex((word) => /\bpytest$/.test(word));
    const takesPath = /^(-c|--(cov|ignore|rootdir|deselect))$/;
    const kept = words.filter((word, at) => at <= start || takesPath.test(words[at - 1] ?? "") || !isPath(word));
    return tests.length > 0 && `${kept.join(" ")} ${list(tests)}`;
  }
  if (/\bmvnw?\b/.test(line)) {
    const classes = testsOf(/^(?:Test(.+)|(.+?)Tests?)\.(?:java|kt)$/).map(stemOf);
    return classes.length > 0 && `${line} -Dtest=${quote(classes.join(","))} -Dsurefire.failIfNoSpecifiedTests=false`;
  }
  return false;
}
