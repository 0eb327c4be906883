import { all, Outline, type Runner, total } from "./report.ts";

const withoutTime = (name: string) => name.replace(/ \(?[\d.]+ ?m?s\)?$/, "");

/** Node prints TAP to a pipe up to version 22, and a tree of ticks since. In both, a suite's result follows its tests'. */
const node: Runner = {
  name: "node",
  program: /\b(node|tsx)\b.* --test\b/,
  parse(output) {
    if (!/^[#ℹ] cancelled \d+$/m.test(output)) return undefined;
    const isTap = /^# cancelled/m.test(output);
    const opening = isTap ? /^( *)# Subtest: (.*)/ : /^( *)▶ (.*)/;
    const ending = isTap ? /^( *)(ok|not ok) \d+ - (.*)/ : /^( *)([✔✖﹣⚠]) (.*)/;
    const [outline, failed, passed] = [new Outline(), [] as string[], [] as string[]];
    let previous = "";
    let isRecap = false;
    for (const line of output.split("\n")) {
      if (line === "✖ failing tests:") isRecap = true;
      const opened = opening.exec(line);
      if (opened && !isRecap) outline.add(opened[1]?.length ?? 0, withoutTime(opened[2] ?? ""));
      const [, indent = "", mark, text] = ending.exec(line) ?? [];
      if (text === undefined || isRecap) continue;
      const isSkipped = mark === "﹣" || (isTap ? / # (SKIP|TODO)/ : /ms\) # /).test(text);
      const name = outline.add(indent.length, withoutTime(text));
      const isSuite = previous.startsWith(`${name} > `);
      previous = name;
      if (isSkipped) continue;
      if (mark === "ok" || mark === "✔") {
        if (!isSuite) passed.push(name);
      } else if (!failed.at(-1)?.startsWith(`${name} > `)) failed.push(name);
    }
    // A file stands for its tests when it could not load them.
    const hasLoaded = !failed.some((name) => /^\S+\.[cm]?[jt]sx?$/.test(name));
    // Nothing marks the end of the tree's recap, so a second run after it is not read.
    const isWhole = hasLoaded && (isTap || all(output, /^ℹ (cancelled) \d+$/gm).length === 1);
    return { failed, passed, passedCount: passed.length, isWhole };
  },
};

const vitest: Runner = {
  name: "vitest",
  program: /\bvitest\b/,
  parse(output) {
    if (!/^ +Test Files {2}\d/m.test(output)) return undefined;
    const totals = all(output, /^ +Tests {2}(\d.*)$/gm).join("\n");
    const failed = all(output, /^ FAIL {2}(.+)$/gm).map((name) => name.trim());
    return {
      failed,
      passed: all(output, /^ ✓ (.+ > .+)$/gm).map(withoutTime),
      passedCount: total(totals, /(\d+) passed/g),
      isWhole: failed.length === total(totals, /(\d+) failed/g) && !/⎯ (Failed Suites|Unhandled Error)/.test(output),
    };
  },
};

const jest: Runner = {
  name: "jest",
  program: /\bjest\b|react-scripts test/,
  parse(output) {
    const totals = all(output, /^Tests: +(.*\d+ total)$/gm).join("\n");
    if (!totals) return undefined;
    const [failed, passed] = [new Set<string>(), [] as string[]];
    let [outline, file, isInTree] = [new Outline(), "", false];
    for (const line of output.split("\n")) {
      const [, header] = /^ ?(?:PASS|FAIL) +(.+)/.exec(line) ?? [];
      const [, failure] = /^ {2}● (?!Console$)(.+)/.exec(line) ?? [];
      const [, indent = "", mark, text = ""] = /^( +)(?:([✓✕○✎]) )?(.*)/.exec(line) ?? [];
      if (header) [outline, file, isInTree] = [new Outline(), header.replace(/ \([\d.]+ s.*\)$/, ""), true];
      else if (failure) failed.add(`${file} > ${failure.replaceAll(" › ", " > ")}`);
      else if (!text) isInTree = false;
      else if (isInTree) {
        const name = outline.add(indent.length, withoutTime(text));
        if (mark === "✓") passed.push(`${file} > ${name}`);
      }
    }
    return {
      failed: [...failed],
      passed,
      passedCount: total(totals, /(\d+) passed/g),
      isWhole:
        failed.size === total(totals, /(\d+) failed/g) &&
        !/● Test suite failed to run|^Test Suites: .* \d+ of \d+ total/m.test(output),
    };
  },
};

const mocha: Runner = {
  name: "mocha",
  program: /\b_?mocha\b/,
  parse(output) {
    const end = output.search(/^ {2}\d+ passing \(/m);
    if (end < 0) return undefined;
    // Tests print among the tree's lines, so only the tests' own titles are safe to take from it.
    const passed = all(output.slice(0, end), /^ +[✔✓] (.+)$/gm).map(withoutTime);
    const failed = all(output.slice(end), /^ {2}\d+\) ((?:.*\n {5,}){0,20}?.*):$/gm).map((title) =>
      title.split(/\n +/).join(" > "),
    );
    return {
      failed,
      passed,
      passedCount: total(output, /^ {2}(\d+) passing \(/gm),
      // A hook that fails takes the rest of its suite with it.
      isWhole:
        failed.length === total(output, /^ {2}(\d+) failing$/gm) &&
        !failed.some((name) => /"(before|after) (all|each)" hook|^Uncaught error/.test(name)),
    };
  },
};

export const javascriptRunners = [node, vitest, jest, mocha];
