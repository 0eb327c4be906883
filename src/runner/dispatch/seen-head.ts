import type { Args } from "../../command/inputs.ts";
import { KodyError } from "../../errors.ts";
import { pushedAt } from "../../github/checks.ts";
import { getPull } from "../../github/pulls.ts";
import type { Profile } from "../../profile/types.ts";
import type { Command } from "./conversation.ts";

/** An order to merge is about the commit that the person saw, however long it then waits for its turn. */
export async function headAsSeen({ api, event }: Command, profile: Profile, target: Args): Promise<Args> {
  const merges = profile.preflight.some(({ script }) => script === "mergeFlow");
  if (!merges || !target.pr || !profile.inputs.some(({ name }) => name === "head")) return {};
  const { sha } = (await getPull(api, Number(target.pr))).head;
  // A comment's webhook names no commit, and after an outage it arrives late.
  if (((await pushedAt(api, sha)) ?? 0) <= Date.parse(event.at)) return { head: sha };
  throw new KodyError("input", `\`${sha.slice(0, 7)}\` was pushed after this command, so nothing was merged.`, {
    hint: "Look at what is new, then repeat the command.",
  });
}
