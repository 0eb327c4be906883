import { resolve } from "node:path";
import { z } from "zod";

const dollars = z.number().positive();
const perMillionTokens = z.number().nonnegative();

/** A sandbox has its own of these, and does not work with the host's in their place. */
const SANDBOXES_OWN = /^\/(|etc|home|run|tmp|(proc|dev|workspace|kody|(etc|run)\/kody|home\/kody-sandbox)(\/.*)?)$/;

const host = z
  .string()
  .trim()
  .regex(
    /^(\w+:\/\/)?((\*\.)?[\p{L}\p{N}_.-]+|\[[\da-f:.]+\])(:\d{1,5})?(\/(?!\d+$).*)?$/iu,
    "write `name`, `*.name` or `name:port`; other patterns and address ranges match nothing",
  );

const mount = z
  .string()
  .trim()
  .startsWith("/", "give the whole path, from /")
  .transform((path) => resolve(path))
  .refine(
    (path) => !SANDBOXES_OWN.test(path),
    "a sandbox has its own folder there; name the very folder that it needs",
  );

const secret = z
  .string()
  .trim()
  .min(1)
  .regex(/^[^\p{Cc}]*$/u, "it holds a line break");
const registryLogin = z
  .strictObject({ token: secret.optional(), username: secret.optional(), password: secret.optional() })
  .refine(
    ({ token, username, password }) => !username === !password && !(token && username),
    "give `token`, or `username` and `password`, or neither",
  );
export type RegistryLogin = z.infer<typeof registryLogin>;

/** A record whose keys must each pass a test, with a message that says what is wanted of them. */
function keyedBy<Value extends z.ZodType>(pattern: (key: string) => boolean, message: string, value: Value) {
  return z.record(z.string(), value).superRefine((record, context) => {
    for (const key of Object.keys(record).filter((each) => !pattern(each))) {
      context.addIssue({ code: "custom", path: [key.replace(/\/\/.*@/, "//")], message });
    }
  });
}

/** The most that a repository's config or a `--budget` flag may ask for. */
const repositoryBudgets = { run: dollars.optional(), day: dollars.optional(), month: dollars.optional() };

/** What the operator opens up, for every repository or for one. */
const grants = {
  /** Hosts that sandboxes may reach, as `name`, `*.name` or `name:port`. They may be private addresses. */
  hosts: z.array(host).default([]),
  /** Folders that sandboxes see read-only, such as a toolchain in an unusual place. */
  mounts: z.array(mount).default([]),
};

const repositoryGrants = z.strictObject({
  ...grants,
  budgets: z.strictObject(repositoryBudgets).default({}),
  /** Environment variables for trusted steps. The agent and the gates never get them. */
  secrets: z.record(z.string().regex(/^[A-Za-z_]\w*$/), z.string().min(1)).default({}),
  /** Whether trusted shell steps that list `gh` get a token for this repository. */
  githubToken: z.boolean().optional(),
  /** The owner's other repositories, by name, that it may have as submodules. The agent can read all of each. */
  submodules: z
    .array(
      z
        .string()
        .trim()
        .regex(/^\w[\w.-]*(?<!\.git)$/, "write the name alone of a repository of the same owner"),
    )
    .default([]),
  /** Private registries by address, each with the login that the host adds to downloads from it. */
  registries: keyedBy(
    (url) => /^https?:\/\/[^\s@?#*]+$/.test(url) && URL.canParse(url),
    "write the registry's http(s) address, with no login or query in it",
    registryLogin,
  ).default({}),
});

/** The file that `KODY_SERVER_CONFIG` names. Only the operator writes it, so a stray key is a typo and an error. */
export const serverConfigSchema = z.strictObject({
  ...grants,
  budgets: z
    .strictObject({
      ...repositoryBudgets,
      /** Dollars a month for all repositories together. */
      installation: dollars.default(500),
      /** Dollars a month for each person's commands, in all repositories. */
      person: dollars.optional(),
      /** By login, in any letter case: a monthly cap in place of `person`. */
      people: keyedBy(
        (login) => /^[\w-]+(\[bot\])?$/.test(login),
        "write a login on GitHub, with no @",
        dollars,
      ).default({}),
    })
    .prefault({}),
  /** By `owner/name` or `owner/*`, in any letter case. */
  repositories: keyedBy(
    (name) => /^[\w.-]+\/(\*|[\w.-]+(?<!\.git))$/.test(name),
    "write `owner/name`, or `owner/*` for all of an owner's repositories",
    repositoryGrants,
  ).default({}),
  /** By `provider/model`: dollars per million tokens, and the window, where the bundled data lacks them. */
  prices: z
    .record(
      z.string(),
      z.strictObject({
        input: perMillionTokens.optional(),
        cachedInput: perMillionTokens.optional(),
        output: perMillionTokens.optional(),
        contextWindow: z.int().min(1000).optional(),
      }),
    )
    .default({}),
  /** The pairs of `baseURL` and `apiKeyEnvVar` that a repository's `automaticModels` may use. */
  endpoints: z.array(z.strictObject({ baseURL: z.url(), apiKeyEnvVar: z.string().min(1) })).default([]),
  /** Limits for each sandbox. */
  sandbox: z
    .strictObject({
      memoryMb: z.int().positive().default(8192),
      processes: z.int().positive().default(2048),
      diskMb: z.int().positive().default(20_480),
    })
    .prefault({}),
  /** A mirror of conda-forge, from which toolchains and databases are installed. */
  condaChannel: z.url({ protocol: /^https?$/ }).optional(),
  /** Mirrors, toolchains and install caches beyond this size are removed, least recently used first. */
  diskQuotaMb: z.int().positive().default(51_200),
  /** The transcripts, checkpoints and patches of ended runs beyond this size are removed from Redis, oldest first. */
  historyMb: z.int().positive().default(1024),
});

export type ServerConfig = z.infer<typeof serverConfigSchema>;
export type Grants = Required<z.infer<typeof repositoryGrants>>;

/** Lists add up. Of single values, the entry for the repository wins over that for its owner. */
export function grantsFor(config: ServerConfig, fullName: string): Grants {
  const entries = [fullName.replace(/\/.*/, "/*"), fullName].flatMap((wanted) =>
    Object.entries(config.repositories).flatMap(([name, own]) =>
      name.toLowerCase() === wanted.toLowerCase() ? own : [],
    ),
  );
  const all = [config, ...entries];
  const { installation, person, people, ...forEach } = config.budgets;
  return {
    hosts: all.flatMap(({ hosts }) => hosts),
    mounts: [...new Set(all.flatMap(({ mounts }) => mounts))],
    budgets: Object.assign(forEach, ...entries.map(({ budgets }) => budgets)),
    secrets: Object.assign({}, ...entries.map(({ secrets }) => secrets)),
    registries: Object.assign({}, ...entries.map(({ registries }) => registries)),
    submodules: entries.flatMap(({ submodules }) => submodules),
    githubToken: entries.findLast(({ githubToken }) => githubToken !== undefined)?.githubToken ?? false,
  };
}

/** A person's dollars for a month, if they are capped. Schedules and bots are capped only by name. */
export function personalCap({ budgets }: ServerConfig, login: string): number | undefined {
  const own = Object.entries(budgets.people).find(([name]) => name.toLowerCase() === login.toLowerCase());
  return own?.[1] ?? (/^schedule$|\[bot\]$/.test(login) ? undefined : budgets.person);
}

export function allMounts(config: ServerConfig): string[] {
  return [...new Set([config, ...Object.values(config.repositories)].flatMap(({ mounts }) => mounts))];
}
