import { fixCiFlow, requireRepair } from "./fix-ci.ts";
import { mergeFlow } from "./merge.ts";
import { waitForCi } from "./wait-for-ci.ts";

export const ciSteps = [waitForCi, fixCiFlow, requireRepair, mergeFlow];
