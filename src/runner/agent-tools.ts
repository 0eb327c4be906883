import { z } from "zod";
import { defineTool, sandboxTools } from "../agent/tools/index.ts";
import type { AgentHost, Tool } from "../agent/types.ts";
import type { Models } from "../models/types.ts";
import type { Profile } from "../profile/types.ts";
import type { Attempt } from "./attempt.ts";
import { describeForAgent, runGates } from "./gates.ts";
import { githubTool } from "./github-tool.ts";

/** A profile gets the tools that it lists, and no others. */
export async function agentTools(
  attempt: Attempt,
  profile: Profile,
  _loop: { models: Models; host: AgentHost },
): Promise<Tool[]> {
  const names: readonly string[] = profile.agent.tools;
  const sandbox = async () => (await attempt.checkout.workspace()).sandbox();
  return [
    ...sandboxTools(sandbox, names),
    ...(names.includes("verify") ? [verifyTool(attempt)] : []),
    ...(names.includes("github") ? [githubTool(attempt)] : []),
  ];
}

function verifyTool(attempt: Attempt): Tool {
  return defineTool({
    name: "verify",
    description:
      "Run the project's gates (types, tests, lint) on a clean copy of your work, as Kody will after submit.",
    input: z.object({}),
    readOnly: false,
    async run() {
      const candidate = await attempt.checkout.candidate();
      const gates = await runGates(attempt, candidate);
      const heldBack = candidate.heldBack.map(({ path, reason }) => `Left out of the commit: ${path} (${reason})`);
      const report = [gates.length > 0 ? describeForAgent(gates) : "No gates found.", ...heldBack].join("\n");
      if (gates.some((gate) => !gate.passed)) throw new Error(report);
      return report;
    },
  });
}
