import { canReach } from "../../profile/flows.ts";
import { checkBranchRules } from "../../work/branch-rules.ts";
import { startingPoint } from "../implement/branch.ts";
import type { StepContext } from "../step.ts";

/** A flow pays for research and a plan long before it pushes, so it asks first whether GitHub would take its branch. */
export async function foreseePush(run: StepContext): Promise<void> {
  const { work, durable, profile, catalog, args } = run;
  if (durable.isChild || !args.issue || !canReach(profile, catalog, "opensBranch")) return;
  await checkBranchRules(work, durable, async () => {
    const { name, tip, base } = await startingPoint(run, (await run.thread.read(Number(args.issue))).subject);
    return { branch: name, isNew: !tip, base: base.name };
  });
}
