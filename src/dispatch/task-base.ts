import { branchTip } from "../github/lookups.ts";
import { getPull } from "../github/pulls.ts";
import { canReach } from "../profile/flows.ts";
import type { Profile } from "../profile/types.ts";
import type { RunRequest } from "../store/run-record.ts";
import { updateTask } from "../thread/tasks.ts";
import { baseWords } from "../thread/wording/base.ts";
import type { Command } from "./replies.ts";

type Base = Pick<RunRequest, "base" | "portOf">;

/** The base that `--base` names, else the one that the task was last given. Once its pull request is merged, another base means a backport. */
export async function baseFor(command: Command, profile: Profile, asked: string | undefined): Promise<Base> {
  const { api, catalog, task, live } = command;
  const { base, portOf } = task.state.core;
  if (asked === undefined && base === undefined) return {};
  if (!canReach(profile, catalog, "startsFromBase")) {
    if (asked !== undefined) throw baseWords.notTaken(profile.name);
    return {};
  }
  if (asked === undefined) return { base, portOf };

  const [tip, pull] = await Promise.all([branchTip(api, asked), task.pr ? getPull(api, task.pr) : undefined]);
  if (!tip) throw baseWords.noSuchBranch(asked);
  if (pull?.state === "open" && pull.base.ref !== asked) throw baseWords.pullIsOpen(pull.number, pull.base.ref, asked);
  const other = live.find(({ request }) => {
    const its = catalog.profiles.get(request.command);
    return (request.base ?? usualBase(command)) !== asked && its && canReach(its, catalog, "opensBranch");
  });
  if (other) throw baseWords.underWay(other.request.command);
  return { base: asked, portOf: portOf ?? (pull?.merged_at && pull.base.ref !== asked ? pull.number : undefined) };
}

function usualBase({ catalog, event }: Command): string {
  return catalog.config.git.defaultBranch ?? event.repo.defaultBranch;
}

/** A branch that was made from another base would bring that one's commits along, so the task leaves it behind. */
export async function keepBase(command: Command, { base, portOf }: Base): Promise<void> {
  const { services, event, task, api } = command;
  const before = task.state.core;
  if (base === undefined || (base === before.base && portOf === before.portOf)) return;
  const pull = task.pr ? await getPull(api, task.pr) : undefined;
  const itsBase = pull && pull.head.ref === before.branch ? pull.base.ref : (before.base ?? usualBase(command));
  await updateTask(services, { repo: event.repo, task: task.number }, (now) => {
    const branch = itsBase === base ? now.state.core.branch : undefined;
    return { ...now, state: { ...now.state, core: { ...now.state.core, base, portOf, branch } } };
  });
}
