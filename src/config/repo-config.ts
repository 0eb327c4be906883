import { z } from "zod";
import { parseJsonc } from "./jsonc.ts";
import { blankAsAbsent, oneOf, parseLeniently } from "./lenient.ts";

export const repoConfigFile = "kody.config.json";

/** What `classify` chooses between. */
export const classifiedFlows = ["feature", "bug", "spec", "chore"] as const;

/** A command's name as Kody knows it: lower case, with `run` and `build` meaning `implement`. */
export function canonicalCommand(word: string): string {
  const name = word.trim().toLowerCase();
  return name === "run" || name === "build" ? "implement" : name;
}

export const commandNameSchema = z
  .string()
  .trim()
  .regex(/^[a-z][a-z0-9-]*$/i, "is not a command's name; write one word of letters, digits and hyphens, such as review")
  .overwrite(canonicalCommand);

/** The source of a pattern for `provider/model`. It splits at the first slash, since a router's models hold more. */
export const modelNamePattern = String.raw`([A-Za-z0-9][\w.-]{0,63}) */ *([\w~@/][\w.:~@/+=-]{0,199})`;

export const modelSchema = z
  .string()
  .trim()
  .overwrite((model) => (model.toLowerCase() === "automatic" ? "automatic" : model))
  .regex(
    new RegExp(`^(automatic|${modelNamePattern}( *, *${modelNamePattern})*)$`),
    'is not a model; write "provider/model", several of them with commas between, or "automatic"',
  );

export const reasoningEffortSchema = oneOf(["off", "low", "medium", "high", "xhigh", "max"]);
export type ReasoningEffort = z.output<typeof reasoningEffortSchema>;

/** A step of `agent.escalate`. */
export interface Rung {
  model?: string | undefined;
  effort?: ReasoningEffort | undefined;
}

const rungSchema = z.string().transform((written, context): Rung => {
  const words = written.trim().split(/\s+/);
  const { data: effort } = reasoningEffortSchema.safeParse(words.at(-1));
  const named = (effort ? words.slice(0, -1) : words).join(" ");
  const { data: model } = modelSchema.safeParse(named);
  if (model || (effort && !named)) return { model, effort };
  context.addIssue('is no model and no effort; write "provider/model", an effort such as "high", or both with a space');
  return z.NEVER;
});

const text = z.string().trim().min(1);
const shell = z.string().trim().optional();
const count = z.number().min(1).overwrite(Math.floor);
const dollars = z.number().positive();
// A week: above any real wait, and well within what a timer can hold.
const minutes = z.number().positive().max(10_080);
const command = blankAsAbsent(commandNameSchema);
const olderName = (newest: string) => ({ description: `An older name of \`${newest}\`.`, deprecated: true });

/** A map whose keys are rewritten, and whose blank values are dropped. */
function mapOf<Value>(value: z.ZodType<Value>, rename: (key: string) => string) {
  return z.record(z.string(), blankAsAbsent(value).nullable()).transform((map) => {
    const entries = Object.entries(map).flatMap(([key, item]) => (item == null ? [] : [[rename(key), item] as const]));
    return Object.fromEntries(entries);
  });
}

const lowerCase = (key: string) => key.trim().toLowerCase();
const modelsByCommand = mapOf(modelSchema, canonicalCommand);
const effortsByCommand = mapOf(reasoningEffortSchema, canonicalCommand);

const automaticModel = z.object({
  spec: text.describe("The name shown in the thread, as `provider/model`."),
  provider: text.describe("The provider whose key and address are used."),
  modelName: text.describe("The id that is sent to the provider."),
  protocol: blankAsAbsent(oneOf(["openai", "anthropic"])).describe(
    "The wire protocol at a pair that the operator lists.",
  ),
  baseURL: blankAsAbsent(text).describe("The API's address. Counts only in a pair that the operator allows."),
  apiKeyEnvVar: blankAsAbsent(text).describe("The operator's variable that holds the key for `baseURL`."),
});

const agent = z
  .object({
    model: blankAsAbsent(modelSchema).describe(
      "`provider/model`, several with commas, or `automatic`. Absent: the operator's `KODY_MODEL`.",
    ),
    automaticModels: z.array(automaticModel).max(50).default([]).describe("What `automatic` tries, in order."),
    reasoningEffort: blankAsAbsent(reasoningEffortSchema).describe("How much the model thinks before it acts."),
    escalate: z
      .array(rungSchema)
      .max(5)
      .default([])
      .describe("Models or efforts, cheapest first, to climb when the gates stay red or the agent gives up or loops."),
    perImplementation: modelsByCommand
      .prefault({})
      .describe("A model for each command named here. A flow's commands go by their own names."),
    perImplementationReasoningEffort: effortsByCommand.prefault({}).describe("An effort for each command named here."),
    perExecutable: modelsByCommand.optional().meta(olderName("agent.perImplementation")),
    perExecutableReasoningEffort: effortsByCommand.optional().meta(olderName("agent.perImplementationReasoningEffort")),
    maxTurns: count.default(200).describe("The most model turns in a run."),
    timeoutMinutes: minutes.default(60).describe("The longest that the agent works in a run."),
  })
  .transform(({ perExecutable, perExecutableReasoningEffort, ...agent }) => ({
    ...agent,
    perImplementation: { ...perExecutable, ...agent.perImplementation },
    perImplementationReasoningEffort: { ...perExecutableReasoningEffort, ...agent.perImplementationReasoningEffort },
  }));

const association = oneOf([
  "OWNER",
  "MEMBER",
  "COLLABORATOR",
  "CONTRIBUTOR",
  "FIRST_TIME_CONTRIBUTOR",
  "FIRST_TIMER",
  "MANNEQUIN",
  "NONE",
]);

const access = z.object({
  allowedAssociations: z
    .array(association)
    .transform((list) => (list.length > 0 ? list : undefined))
    .optional()
    .describe("Narrows who may give commands. Write permission is always needed; absent or `[]` adds no condition."),
  allowedBots: z.array(text).default([]).describe("Logins of bots whose commands count, such as `renovate[bot]`."),
  approveOutsideWork: z
    .boolean()
    .default(true)
    .describe("In a public repository, work that an outsider's text could have steered waits for `@kody approve`."),
});

const release = z.object({
  versionFiles: z
    .array(text)
    .min(1)
    .optional()
    .describe("The files that hold the version. Absent: the manifests at the repository's root."),
  releaseBranch: blankAsAbsent(text).describe("The branch that gets a deploy pull request after a release."),
  publishCommand: blankAsAbsent(text).describe("Publishes the tagged commit. `$VERSION` is the new version."),
  notifyCommand: blankAsAbsent(text).describe("Runs last, with `$VERSION` and `$DEPLOY_PR_URL`. It may fail."),
  e2eCommand: blankAsAbsent(text).describe("Must pass before the tag is made."),
  smokeCommand: blankAsAbsent(text).describe("For your own shell steps, as `KODY_CFG_RELEASE_SMOKECOMMAND`."),
  productionUrl: blankAsAbsent(text).describe("For your own shell steps, as `KODY_CFG_RELEASE_PRODUCTIONURL`."),
  draftRelease: z.boolean().default(false).describe("Makes the GitHub release a draft."),
  timeoutMs: count.max(86_400_000).default(600_000).describe("The time limit of each release command."),
});

const defaultLabelMap = {
  bug: "bug",
  enhancement: "feature",
  feature: "feature",
  refactor: "feature",
  performance: "feature",
  rfc: "spec",
  design: "spec",
  spec: "spec",
  docs: "chore",
  chore: "chore",
  dependencies: "chore",
};

const host = z
  .string()
  .trim()
  .toLowerCase()
  .regex(
    /^(\*\.)?[\w-]+(\.[\w-]+)*(:\d{1,5})?$/,
    'is not a host; write "name", "*.name" or "name:port", with no https:// and no path',
  );

// The issue's number follows, and is how Kody knows its branch again, so the last part holds no digit.
const branchPrefix = text
  .max(100)
  .regex(
    /^(\w[\w-]*(\.[\w-]+)*(?<!\.lock)\/)*([A-Za-z][A-Za-z_-]*[_-])?$/,
    'is not a prefix; write a folder such as "kody/", or letters and a hyphen such as "bot-"',
  );

function section<Shape extends z.ZodRawShape>(description: string, shape: Shape) {
  const object = z.object(shape);
  // Every key of a section is optional, which its generic type cannot show.
  return object.prefault({} as z.input<typeof object>).describe(description);
}

const scalar = z.union([z.string(), z.number(), z.boolean()]);

function versions(description: string) {
  return z
    .record(z.string(), z.union([z.string(), z.int()], { error: 'is not a version; write it in quotes, as "3.10"' }))
    .default({})
    .describe(description);
}

const gate = z.object({
  name: text.max(60).describe("What the pull request calls it."),
  run: text.describe("The command, for bash."),
  dir: blankAsAbsent(
    text.refine((dir) => !/^\/|(^|\/)\.\.(\/|$)/.test(dir), "is outside the repository; write a path from its root"),
  ).describe("The folder that it runs in. Absent: the repository's root."),
  paths: z.array(text).min(1).optional().describe("Globs. It runs only if a changed file matches; `!` excludes."),
  timeoutMinutes: minutes.optional().describe("Its time limit. Absent: 10."),
});

/** `kody.config.json`. Its descriptions are the reference in the docs and in the JSON Schema. */
export const repoConfigSchema = z
  .object({
    tools: versions('A version or range for each toolchain, such as `{"node": "22"}`.'),
    packages: z
      .array(text.regex(/^[a-z0-9][a-z0-9+.-]+$/, "is not the name of a Debian package, such as libpq-dev"))
      .optional()
      .describe("System packages, by Debian's names. Absent: those that CI installs."),
    services: versions('A version for each database, such as `{"postgres": "16"}`. `""`: off.'),
    env: z
      .record(z.string().regex(/^[A-Za-z_]\w*$/, "is not a variable's name; use letters, digits and _"), scalar)
      .default({})
      .describe("Variables for the install, the agent and the gates. The agent sees them, so put no secret here."),
    setup: shell.describe('Installs dependencies. Absent: detected. `""`: none.'),
    build: shell.describe('Builds the project before the gates. Absent: detected. `""`: none.'),
    gates: z
      .array(gate)
      .max(100)
      .optional()
      .describe("The checks of a change, in order. They replace all that are detected. `[]`: none."),
    quality: section("A short form for one gate each. It replaces the detected gates of its kind.", {
      typecheck: shell.describe('The type check. Absent: detected. `""`: off.'),
      testUnit: shell.describe('The tests. Absent: detected. `""`: off.'),
      lint: shell.describe('The linter. Absent: detected. `""`: off.'),
      format: shell.describe('The format check. Absent: detected. `""`: off.'),
    }),
    testRequirements: z
      .array(
        z.object({
          pattern: text.describe("A glob for added files, such as `src/api/**/*.ts`."),
          requireSibling: text.describe("The test that must be added beside each, such as `{name}.test{ext}`."),
        }),
      )
      .default([])
      .describe("New files that must come with a test. The first rule that matches applies."),
    allowPaths: z
      .array(text)
      .default([])
      .describe("Globs for files that Kody would otherwise hold back, such as `.github/workflows/**`."),
    network: section("What sandboxes can reach.", {
      hosts: z
        .array(host)
        .default([])
        .describe("Public hosts that the agent and the gates may reach. An allowed host can carry source out."),
    }),
    agent: agent.prefault({}).describe("Models and limits."),
    budgets: section("Spending limits in US dollars. The operator may cap them.", {
      run: dollars.default(5).describe("Dollars for one run. `--budget` on a command overrides it."),
      day: dollars.default(50).describe("Dollars for this repository in one day."),
      month: dollars.optional().describe("Dollars for this repository in one calendar month."),
    }),
    issueContext: section("How much of a thread the agent is shown.", {
      commentLimit: count.default(12).describe("How many of the newest comments the agent is shown."),
      commentMaxBytes: count.default(16_000).describe("How many characters of each comment it is shown."),
    }),
    access: access.prefault({}).describe("Who may give commands."),
    approvePlan: z.boolean().default(false).describe("Flows wait for `@kody approve` after the plan."),
    defaultImplementation: command.describe("The command that takes prose on an issue. Absent: `implement`."),
    defaultPrImplementation: command.describe("The command that takes prose on a pull request. Absent: `fix`."),
    defaultAgentAction: command.meta(olderName("defaultImplementation")),
    defaultPrAgentAction: command.meta(olderName("defaultPrImplementation")),
    defaultExecutable: command.meta(olderName("defaultImplementation")),
    defaultPrExecutable: command.meta(olderName("defaultPrImplementation")),
    aliases: mapOf(commandNameSchema, lowerCase)
      .prefault({})
      .describe("Your own words for commands. An alias wins over a command of the same name."),
    onPullRequest: command.describe("Runs on each new or updated pull request from someone with write access."),
    autoFix: section("What Kody repairs on its own pull requests without being asked.", {
      ci: z.boolean().default(true).describe("Failed CI on Kody's pull request starts `fix-ci`."),
      reviews: z.boolean().default(true).describe("A review that requests changes on it starts `fix`."),
    }),
    ci: section("Waiting for CI.", {
      settleSeconds: z.number().min(0).max(3600).default(15).describe("How long late checks get to appear."),
      timeoutMinutes: minutes.default(60).describe("The longest wait for CI."),
    }),
    classify: section("How `classify` chooses a flow.", {
      labelMap: mapOf(oneOf(classifiedFlows), lowerCase)
        .prefault(defaultLabelMap)
        .describe("The flow for each issue label. Yours replaces the whole default map."),
    }),
    release: release.prefault({}).describe("What `release` does."),
    watch: section("Scheduled reports.", {
      stalePrs: z.boolean().default(false).describe("Turns on the weekly report of idle pull requests."),
      staleDays: count.default(7).describe("Days without activity after which a pull request is idle."),
      reportIssueNumber: z.int().positive().optional().describe("The issue that gets the report."),
    }),
    git: section("Branches and commits.", {
      defaultBranch: blankAsAbsent(text).describe(
        "The base for branches, pull requests and releases. Absent: the repository's default branch.",
      ),
      branchPrefix: blankAsAbsent(branchPrefix).describe("Goes before the names of new branches, such as `kody/`."),
      signOff: z.boolean().default(false).describe("Ends each commit with the App's `Signed-off-by` line."),
    }),
    github: section("Accepted, though Kody takes the repository's identity from GitHub.", {
      owner: blankAsAbsent(text).describe("Not needed: the owner comes from GitHub."),
      repo: blankAsAbsent(text).describe("Not needed: the name comes from GitHub."),
    }),
  })
  .transform(({ defaultAgentAction, defaultPrAgentAction, defaultExecutable, defaultPrExecutable, ...config }) => ({
    ...config,
    defaultImplementation: config.defaultImplementation ?? defaultAgentAction ?? defaultExecutable ?? "implement",
    defaultPrImplementation: config.defaultPrImplementation ?? defaultPrAgentAction ?? defaultPrExecutable ?? "fix",
  }));

export type RepoConfig = z.output<typeof repoConfigSchema> & {
  /** By key, the file of each value that comes from the owner's shared config. */
  sharedFrom?: Record<string, string> | undefined;
};

/** `text` is undefined for a repository without the file, which gets every default. */
export function parseRepoConfig(text: string | undefined): { config: RepoConfig; ignoredKeys: string[] } {
  const source = { file: repoConfigFile, code: "config" } as const;
  const { value, ignoredKeys } = parseLeniently(repoConfigSchema, parseJsonc(text ?? "", source), source);
  return { config: value, ignoredKeys };
}
