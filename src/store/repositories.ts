import type { Redis } from "ioredis";
import { z } from "zod";
import { type RepoRef, repoRefSchema } from "../github/schemas.ts";
import { key, parseStored, retention } from "./keys.ts";

const IN_USE = key("repositories", 1);
const reposSchema = z.compile(z.array(repoRefSchema));

/** The repositories that Kody has worked in or prepared, under their latest names. */
export const repositoriesInUse = (redis: Redis) => ({
  add: (repo: RepoRef) => redis.hset(IN_USE, repo.id, JSON.stringify(repo)),
  remove: (repoId: number) => redis.hdel(IN_USE, String(repoId)),
  all: async () => parseStored(reposSchema, JSON.parse(`[${(await redis.hvals(IN_USE)).join()}]`), "repositories"),
});

const outlineSchema = z.object({
  commit: z.string(),
  /** Toolchains and services, each with its version. */
  parts: z.array(z.string()),
  gates: z.array(z.string()),
  /** How many things CI does that Kody does not. */
  unchecked: z.number(),
  usesSharedConfig: z.boolean(),
});

/** A repository's environment in short, as a run or a baseline last read it. */
export type EnvironmentOutline = z.infer<typeof outlineSchema>;

export const outlineKind = { name: "environment-outline:1", schema: outlineSchema, keptMs: retention.run };
