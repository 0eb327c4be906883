import { z } from "zod";

const dollars = z.number().positive();
const perMillionTokens = z.number().nonnegative();

/** What the operator opens up, for every repository or for one. */
const grants = {
  /** Hosts that sandboxes may reach, as `name`, `*.name` or `name:port`. They may be private addresses. */
  hosts: z.array(z.string().min(1)).default([]),
  /** Folders that sandboxes see read-only, such as a toolchain in an unusual place. */
  mounts: z.array(z.string().startsWith("/")).default([]),
  /** The most that a repository's config or a `--budget` flag may ask for. */
  budgets: z.strictObject({ run: dollars.optional(), day: dollars.optional() }).default({}),
};

const repositoryGrants = z.strictObject({
  ...grants,
  /** Environment variables for trusted steps. The agent and the gates never get them. */
  secrets: z.record(z.string().regex(/^[A-Za-z_]\w*$/), z.string().min(1)).default({}),
  /** Whether trusted shell steps that list `gh` get a token for this repository. */
  githubToken: z.boolean().default(false),
});

/** The file that `KODY_SERVER_CONFIG` names. Only the operator writes it, so a stray key is a typo and an error. */
export const serverConfigSchema = z.strictObject({
  ...grants,
  /** By `owner/name`, in any letter case. */
  repositories: z.record(z.string().regex(/^[^/\s]+\/[^/\s]+$/), repositoryGrants).default({}),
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
});

export type ServerConfig = z.infer<typeof serverConfigSchema>;
export type Grants = z.infer<typeof repositoryGrants>;

export function grantsFor(config: ServerConfig, fullName: string): Grants {
  const [, own = repositoryGrants.parse({})] =
    Object.entries(config.repositories).find(([name]) => name.toLowerCase() === fullName.toLowerCase()) ?? [];
  return {
    ...own,
    hosts: [...config.hosts, ...own.hosts],
    mounts: [...config.mounts, ...own.mounts],
    budgets: { ...config.budgets, ...own.budgets },
  };
}
