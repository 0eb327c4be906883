import { resolveFlow } from "./resolve.ts";
import { revertFlow } from "./revert.ts";
import { syncFlow } from "./sync.ts";
import { reportUpkeep } from "./upkeep.ts";

export const upkeepSteps = [syncFlow, resolveFlow, revertFlow, reportUpkeep];
