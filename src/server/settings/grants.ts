import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { isLogin, overlay, type Written } from "../../config/changes.ts";
import { isRecord } from "../../config/lenient.ts";
import { serverConfigSchema } from "../../config/server-config.ts";
import { statusOf } from "../../github/failure.ts";
import { servedOwners } from "../../github/installations.ts";
import type { Services } from "../../services/services.ts";
import { type Edit, refuseField } from "./edit.ts";
import type { WrittenGrants } from "./types.ts";

const MAX_DEPTH = 5;
/** Mounts open a worker's own files, and the other keys are about its machine. Those are for whoever has the server. */
const EDITABLE = /^(repositories [^ ]+( |$))?(hosts|budgets|secrets|githubToken|registries|$)( |$)/;

const isSecret = (path: string[]) => isLogin(path) || (path.length === 4 && path[2] === "secrets");

/** Each value of a config, with its path. */
function leavesOf(written: Written, path: string[] = []): [path: string[], value: unknown][] {
  return Object.entries(written).flatMap(([key, value]) => {
    const here = [...path, key];
    if (here.length > MAX_DEPTH) throw refuseField(here.join("."), "This is nested deeper than any setting.");
    return isRecord(value) && !isLogin(here) ? leavesOf(value, here) : [[here, value]];
  });
}

/** A secret shows only that it is there. */
export function showGrants(written: Written): WrittenGrants {
  const mask = (value: unknown, path: string[]): unknown => {
    if (isSecret(path)) return true;
    if (!isRecord(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, mask(inner, [...path, key])]));
  };
  const { hosts, mounts, budgets, repositories } = written;
  return mask({ hosts, mounts, budgets, repositories }, []) as WrittenGrants;
}

/** `body` is a JSON merge patch (RFC 7386) of the server config. */
export async function editGrants(services: Services, body: unknown): Promise<Edit> {
  const { fixed, changes } = services.settings;
  const patch = z.record(z.string(), z.unknown()).parse(body);
  const inFile = new Set(leavesOf(fixed.serverConfig).map(([path]) => path.join(" ").toLowerCase()));
  for (const [path, value] of leavesOf(patch)) {
    const field = path.join(".");
    if (!EDITABLE.test(path.join(" ")))
      throw refuseField(field, "This can be set only in the file of KODY_SERVER_CONFIG.");
    if (value !== null && !Array.isArray(value) && inFile.has(path.join(" ").toLowerCase()))
      throw refuseField(field, "The file of KODY_SERVER_CONFIG sets this, and wins over this page.");
  }

  const known = [changes, fixed].flatMap(({ serverConfig }) => namesIn(serverConfig));
  const added = namesIn(patched(changes.serverConfig, patch)).filter((name) => !known.includes(name));
  for (const name of added) await checkInstalled(services, name);
  return {
    apply({ variables, serverConfig: before }) {
      const serverConfig = patched(before, patch);
      return { variables, serverConfig, lines: describe(before, serverConfig) };
    },
  };
}

const namesIn = ({ repositories }: Written) => Object.keys(repositories ?? {});

function patched(before: Written, patch: Written): Written {
  const after = overlay(before, patch, "replace");
  const [issue] = serverConfigSchema.safeParse(after, { error: explain }).error?.issues ?? [];
  if (!issue) return after;
  const entry = typeof issue.path.at(-1) === "number" ? `Line ${Number(issue.path.at(-1)) + 1}: ` : "";
  const field = issue.path.filter((part) => typeof part === "string").join(".");
  const message = entry ? entry + issue.message : issue.message.replace(/^./, (first) => first.toUpperCase());
  throw refuseField(field, `${message}.`);
}

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.path?.includes("budgets") && issue.code !== "unrecognized_keys")
    return "give a number of dollars above 0 with no comma, such as 1500 or 7.50";
  if (issue.code === "invalid_key") return "a secret's name has only letters, digits and _, and starts with no digit";
  return issue.code === "too_small" ? "give it a value" : undefined;
}

/** A mistyped name would grant nothing to anyone, and look as if it did. */
async function checkInstalled({ github }: Services, name: string): Promise<void> {
  const [owner = "", repo] = name.split("/");
  const field = `repositories.${name}`;
  const refuse = () =>
    refuseField(field, `Kody is not installed on ${name}. Check the name, or install it there first.`);
  if (!(await servedOwners(github)).includes(owner)) throw refuse();
  if (repo === "*") return;
  await github.request({ method: "GET", path: `/repos/${name}/installation` }).catch((error) => {
    throw statusOf(error) === 404 ? refuse() : error;
  });
}

function describe(before: Written, after: Written): string[] {
  const [was, is] = [before, after].map((it) => new Map(leavesOf(it).map((leaf) => [leaf[0].join(" "), leaf])));
  const shown = (value: unknown) => (value === undefined ? "" : [value].flat().join(", ")) || "none";
  return [...new Map([...(was ?? []), ...(is ?? [])])].flatMap(([key, [path]]) => {
    const [from, to] = [was?.get(key)?.[1], is?.get(key)?.[1]];
    if (isDeepStrictEqual(from, to)) return [];
    const name = path[0] === "repositories" ? `${path[1]}, ${path.slice(2).join(".")}` : path.join(".");
    return `${name}: ${isSecret(path) ? (to === undefined ? "removed" : "set") : `${shown(from)} → ${shown(to)}`}`;
  });
}
