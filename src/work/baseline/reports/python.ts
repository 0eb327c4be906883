import { all, type Runner, total } from "./report.ts";

const pytest: Runner = {
  name: "pytest",
  program: /\bpy\.?test\b/,
  parse(output) {
    // A test of a plug-in prints whole sessions of its own, which come before the real summary.
    const totals = all(output, /^(?:=+ )?(\d+ (?:failed|passed|skipped|error).* in [\d.]+ ?s.*)$/gm).at(-1);
    if (!totals) return undefined;
    const start = output.lastIndexOf(" short test summary info ");
    const summary = start < 0 ? "" : output.slice(start);
    // The message follows " - ", which a parameter may hold too.
    const named = (results: string) =>
      all(summary, new RegExp(String.raw`^(?:${results}) ([^\s[][^[\n]*?(?:\[.*?\])?)(?: - .*)?$`, "gm"));
    const subtests = [...summary.matchAll(/^SUBFAIL(?:ED)? ?([[(].*?[\])]) (\S+::\S+)/gm)];
    const failed = [...named("FAILED|FAIL|ERROR"), ...subtests.map(([, which, test]) => `${test} ${which}`)];
    // Only the last summary is read, which is not enough if tox or a script ran pytest more than once.
    const sessions = all(output, /^rootdir: (\/workspace)\b/gm).length;
    return {
      failed,
      passed: named("PASSED"),
      passedCount: total(totals, /(\d+) passed/g),
      isWhole:
        failed.length === total(totals, /(\d+) (?:failed|error)/g) &&
        failed.every((name) => name.includes("::")) &&
        sessions <= 1 &&
        !/^!+ .* !+$/m.test(summary),
    };
  },
};

/** Python 3.11 began to repeat the method's name in the brackets. */
const unittestName = (method = "", where = "") => (where.endsWith(`.${method}`) ? where : `${where}.${method}`);

const unittest: Runner = {
  name: "unittest",
  program: /\bunittest\b|manage\.py test|runtests\.py/,
  parse(output) {
    if (!/^Ran \d+ tests? in /m.test(output)) return undefined;
    const totals = all(output, /^(?:OK|FAILED) \((.*)\)$/gm).join("\n");
    const failures = [...output.matchAll(/^={70}\n(?:FAIL|ERROR): (\S+) \(([^)\n]+)\)(.*)$/gm)];
    const failedTests = new Set(failures.map(([, method, where]) => unittestName(method, where)));
    const passes = output.matchAll(/^(\w+) \(([\w.]+)\)(?:\n(?!\w+ \([\w.]+\)).*)? \.\.\. ok$/gm);
    const notRun = total(totals, /(?:skipped|expected failures)=(\d+)/g);
    return {
      failed: failures.map(([, method, where, subtest]) => unittestName(method, where) + subtest),
      passed: [...passes].map(([, method, where]) => unittestName(method, where)),
      passedCount: total(output, /^Ran (\d+) tests? in /gm) - failedTests.size - notRun,
      isWhole:
        failures.length === total(totals, /(?<!expected )(?:failures|errors)=(\d+)/g) &&
        !/unexpected successes/.test(totals) &&
        ![...failedTests].some((name) => /_FailedTest|\.setUp(Class|Module)$/.test(name)),
    };
  },
};

export const pythonRunners = [pytest, unittest];
