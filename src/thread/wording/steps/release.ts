import { failure, KodyError } from "../../../errors.ts";
import { inlineCode } from "../../../github/safe-text.ts";
import { bullets, listNames, sections, shortSha } from "../markdown.ts";

export const releaseWords = {
  branchExists: (branch: string, pull: number | undefined) =>
    failure(
      "input",
      `The branch \`${branch}\` already exists${pull ? `, with #${pull}` : ""}.`,
      "Repeat the command with `--prefer theirs` to release it as it is, or with `--prefer ours` to make it anew.",
    ),
  soFar: (reason: string, record: string[]) => sections(reason, record.length > 0 && `So far:\n${bullets(record)}`),

  notOnBase: (commit: string, base: string) =>
    failure(
      "step",
      `Commit ${shortSha(commit)} is not on ${inlineCode(base)}, so its code gets no secrets.`,
      "`@kody release` makes a new release from the branch as it is.",
    ),
  waitsForReview: (url: string, reason: string) =>
    `⏸️ The release waits for ${url}. ${reason} Kody goes on by itself once it is approved.`,
  pushedByOther: (url: string) =>
    `Another command of Kody's pushed that commit to the release pull request. Read ${url}/files first.`,
  deployBody: (base: string) => `Merging this deploys what is on ${inlineCode(base)}.`,
  noDeployBranch: "There is no separate `release.releaseBranch`, and so no deploy pull request.",
  deployOpened: (url: string) => `The deploy pull request is ${url}. Kody does not merge it.`,
  notifyConfirmed: "A person confirmed the notification.",
  notifyCouldNotRun: (message: string) => `⚠️ \`release.notifyCommand\` could not run. ${message}`,
  publishNext: "Merge it, then write `@kody release-publish` here.",
  conflicts: (pull: number, base: string) =>
    failure(
      "step",
      `#${pull} conflicts with what has landed on ${inlineCode(base)} since.`,
      "Settle the conflict there and write `@kody retry` here, or repeat the command with `--prefer ours`.",
    ),
  caughtUp: (base: string) => `${inlineCode(base)} moved on, so Kody brought the release pull request up to date.`,
  ciTimedOut: (where: string, names: string[]) =>
    failure(
      "step",
      `CI did not finish in time on ${where}. Still missing: ${listNames(names)}.`,
      "`@kody retry` waits again.",
    ),
  ciFailed: (where: string, names: string[]) =>
    failure(
      "step",
      `CI failed on ${where}: ${listNames(names)}. Nothing was merged or tagged.`,
      "Run the check again, or push a fix to that pull request or its base. Then write `@kody retry` here.",
    ),
  cannotMerge: (number: number, reason: string) =>
    failure(
      "step",
      `Kody cannot merge #${number}. ${reason}`,
      "See to that there, or merge it yourself. Then write `@kody retry` here.",
    ),
  baseChanged: (number: number, now: string, tag: string, base: string) =>
    failure(
      "step",
      `#${number} now goes to ${inlineCode(now)}, but ${tag} is a release of ${inlineCode(base)}.`,
      "Change its base back, then write `@kody retry`.",
    ),
  mergedEarly: "Someone merged it before Kody had seen CI pass.",
  mergedAs: (commit: string) => `It was merged as ${commit}.`,
  keepsChanging: (number: number) =>
    new KodyError("github", `#${number} keeps changing while Kody tries to merge it.`, { retryable: true }),
  dryRun: (would: string) => `Dry run: Kody would ${would}. Nothing was changed.`,
  repeatForReal: "Repeat the command without `--dry-run` to do it.",
  halfDone: (tag: string, pull: number) =>
    failure(
      "input",
      `${tag} was merged in #${pull} and is not tagged yet, and nothing has landed since.`,
      "`@kody release-publish` finishes that release.",
    ),
  branchTaken: (branch: string) =>
    `The branch \`${branch}\` already exists, so it needs \`--prefer ours\` or \`--prefer theirs\`.`,
  notMerged: (pull: number) =>
    failure("input", `The release pull request #${pull} is not merged yet.`, "Merge it, then write `@kody retry`."),
  pullBody: (version: string) => `This sets the version to ${version}.`,
  pullOpened: (url: string) => `The release pull request is ${url}.`,
  e2ePassed: (commit: string) => `\`release.e2eCommand\` passed on ${shortSha(commit)}.`,
  e2eFailed: (why: string) =>
    failure(
      "step",
      why,
      "Kody has not tagged or published it. `@kody retry` tests the same commit again. After a fix, `@kody release` makes the next version.",
    ),
  tagged: (tag: string, commit: string) => `The tag \`${tag}\` is on ${shortSha(commit)}.`,
  publishedBefore: "Kody has published this version before, so `release.publishCommand` did not run again.",
  publishConfirmed: "A person confirmed the publish.",
  released: (draft: boolean, url: string) => `The GitHub release is ${draft ? "a draft, at " : ""}${url}.`,
  noMarker: (pull: number) =>
    `The issue's text has no marker for #${pull}, since Kody could not add one and keep the rest.`,
  anotherUnderWay: (task: number) =>
    failure(
      "input",
      `Another release of this repository is under way, in #${task}.`,
      "Let it end, or stop it there with `@kody cancel`. If you then still want this one, write `@kody retry`.",
    ),
  noBranch: (key: string, branch: string) =>
    failure(
      "config",
      `${key}: this repository has no branch ${inlineCode(branch)}.`,
      "Create it and write `@kody retry`, or correct kody.config.json and repeat the command.",
    ),
  notUtf8: (path: string) =>
    failure(
      "config",
      `${inlineCode(path)} is not UTF-8, so Kody cannot edit it safely.`,
      "Save it as UTF-8, then repeat the command.",
    ),
  otherVersion: (commit: string, found: string, version: string) =>
    failure(
      "step",
      `Commit ${shortSha(commit)} has version ${found}, not ${version}, so Kody does not release it.`,
      `Set the version back and write \`@kody retry\`, or merge it yourself and write \`@kody release-publish\` to release ${found}.`,
    ),
  tagIsTaken: (tag: string, commit: string) =>
    failure(
      "step",
      `The tag \`${tag}\` already exists, on ${shortSha(commit)}, and Kody never moves a tag.`,
      "If it is a mistake, delete it and write `@kody retry`. Otherwise bring the version files up to it, and release the next version.",
    ),
  unreadable: (path: string, reason: string) =>
    failure("config", `\`${path}\` cannot be read: ${reason}`, "Correct the file, then repeat the command."),
  noVersionFile: (message: string) =>
    failure(
      "config",
      message,
      "List the files that hold the version under `release.versionFiles` in kody.config.json, then repeat the command. Each can be a JSON file with a `version`, a pyproject.toml, a Cargo.toml, or a file with nothing but the version.",
    ),
  closed: (pull: number) =>
    failure(
      "denied",
      `#${pull} was closed without being merged.`,
      "Reopen it and write `@kody retry` to go on, or write `@kody release --prefer ours` to start anew.",
    ),
  noCi: (head: string) => `No CI ran on ${shortSha(head)}.`,
  notKodysBranch: (branch: string, commit: string) =>
    failure(
      "input",
      `The branch \`${branch}\` holds ${shortSha(commit)}, which is not Kody's, so Kody does not delete it.`,
      "Repeat the command with `--prefer theirs` to release the branch as it is, or delete it yourself and write `@kody retry`.",
    ),
  publishFailed: (why: string) =>
    failure(
      "step",
      why,
      "Kody has made no GitHub release and no deploy pull request. Check what the command did before it ended. `@kody retry` runs it again; if you have published by hand, write `@kody signal done` first. ",
    ),
  notAVersion: (path: string, version: string) =>
    failure(
      "config",
      `The version in ${inlineCode(path)} is ${inlineCode(version.slice(0, 100))}, not one such as 1.2.3.`,
      "Correct it, then repeat the command.",
    ),
};
