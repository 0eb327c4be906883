import { z } from "zod";
import { findOpenPull } from "../pulls.ts";
import type { RepoApi } from "../repo-api.ts";
import type { Pull } from "../schemas.ts";

const MOST_BELOW = 100;

const baseSchema = z.object({ base: z.object({ ref: z.string() }) });
const stackedSchema = baseSchema.extend({ stack: baseSchema.nullish() });

export interface Stack {
  /** The branch that the whole stack is for. */
  base: string;
  /** The open pull requests that a merge of this one takes along, bottom first. */
  below: Pull[];
}

/** Undefined unless GitHub itself knows the pull request as part of a stack. */
export async function stackOf(api: RepoApi, number: number): Promise<Stack | undefined> {
  const { base, stack } = await api.get(`pulls/${number}`, stackedSchema);
  if (!stack) return undefined;
  const below: Pull[] = [];
  for (let { ref } = base; ref !== stack.base.ref && below.length < MOST_BELOW; ) {
    const pull = await findOpenPull(api, ref);
    if (!pull) break;
    below.unshift(pull);
    ref = pull.base.ref;
  }
  return { base: stack.base.ref, below };
}
