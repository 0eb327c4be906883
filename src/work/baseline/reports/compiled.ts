import { all, type Runner, total } from "./report.ts";

const go: Runner = {
  name: "go",
  program: /\bgo test\b/,
  parse(output) {
    const [failed, passed] = [[] as string[], [] as string[]];
    let results: { name: string; hasPassed: boolean }[] = [];
    let [isGo, isWhole] = [false, !/^panic: /m.test(output)];
    for (const line of output.split("\n")) {
      const [, result, name] = /^ *--- (PASS|FAIL): (\S+) \(/.exec(line) ?? [];
      if (name) results.push({ name, hasPassed: result === "PASS" });
      // A package's line follows its tests.
      const [, verdict, where] = /^(ok {2}|FAIL)\t(\S+)/.exec(line) ?? [];
      if (!where) continue;
      isGo = true;
      const failures = results.filter(({ hasPassed }) => !hasPassed);
      if (verdict === "FAIL" && failures.length === 0) isWhole = false;
      const parents = new Set(
        failures.flatMap(({ name }) => [...name.matchAll(/\//g)].map((at) => name.slice(0, at.index))),
      );
      for (const { name, hasPassed } of results)
        if (!parents.has(name)) (hasPassed ? passed : failed).push(`${where} > ${name}`);
      results = [];
    }
    // Without -v, Go neither names nor counts the tests that pass.
    return isGo
      ? { failed, passed, passedCount: passed.length, isWhole: isWhole && /^=== RUN /m.test(output) }
      : undefined;
  },
};

const cargo: Runner = {
  name: "cargo",
  program: /\bcargo (\+\S+ )?test\b/,
  parse(output) {
    const totals = all(output, /^test result: (.*)$/gm);
    if (totals.length === 0) return undefined;
    const [failed, passed] = [[] as string[], [] as string[]];
    let target = "";
    for (const line of output.split("\n")) {
      const [, path, binary] = /^ +Running (?:unittests )?(\S+) \(.*\/([^/]+)-[0-9a-f]+\)$/.exec(line) ?? [];
      if (path) target = `${binary} ${path}`;
      if (/^ +Doc-tests /.test(line)) target = line.trim();
      const [, name, result] = /^test (.+) \.\.\. (ok|FAILED)$/.exec(line) ?? [];
      if (name) (result === "ok" ? passed : failed).push(`${target} > ${name.replace(/ \(line \d+\)/, "")}`);
    }
    // Only with --no-fail-fast does Cargo go on to the other targets, and then it counts those that failed.
    const failedTargets = totals.filter((line) => line.startsWith("FAILED")).length;
    return {
      failed,
      passed,
      passedCount: total(totals.join("\n"), /(\d+) passed/g),
      isWhole:
        failed.length === total(totals.join("\n"), /(\d+) failed/g) &&
        failedTargets === total(output, /^error: (\d+) targets? failed/gm),
    };
  },
};

/** Stands before the tags of the JUnit reports that a listing run prints, with the build's own exit code. */
export const JUNIT_MARK = "kody: JUnit reports after exit code";

const junit: Runner = {
  name: "junit",
  program: /\b(mvnw?|gradlew?)\b/,
  parse(output) {
    const [, tags] = output.split(`\n${JUNIT_MARK} `);
    if (!tags) return undefined;
    const [failed, passed] = [[] as string[], [] as string[]];
    for (const test of tags.split("<testcase").slice(1)) {
      const attribute = (name: string) => new RegExp(` ${name}="([^"]*)"`).exec(test)?.[1] ?? "";
      const name = `${attribute("classname")} > ${attribute("name")}`;
      if (/^<(failure|error)/m.test(test)) failed.push(name);
      else if (!/^<skipped/m.test(test)) passed.push(name);
    }
    // The build was told to ignore failing tests, so if it failed, something else did.
    const isWhole = tags.startsWith("0\n") && !failed.some((name) => / > (initializationError)?$/.test(name));
    return { failed, passed, passedCount: passed.length, isWhole };
  },
};

export const compiledRunners = [go, cargo, junit];
