import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { findClone } from "../../eval/real/project.ts";
import { type FixTask, readTasks } from "../../eval/real/tasks.ts";

interface Project {
  /** What pip installs. */
  packages: string;
  /** Narrows the tests, in the gate and in the hidden ones. */
  only?: string;
  /** Recorded commands that are not replayed. */
  leftOut?: RegExp;
}

/** The projects whose tasks can be replayed. All run on Python 3.9, as they did when they were recorded. */
const projects: Record<string, Project> = {
  "sympy/sympy": { packages: "-e . mpmath==1.3.0 'pytest<8'" },
  "pytest-dev/pytest": { packages: "-e . hypothesis==6.47.0 'attrs<24' 'setuptools<70'" },
  // Much of its suite dials other hosts.
  "psf/requests": {
    packages: "-e . 'pytest<8' trustme",
    only: "test_invalid_url or test_preparing_url or test_preparing_bad_url",
    leftOut: /^pytest |pip install/,
  },
};

const recordingSchema = z.object({ messages: z.array(z.object({ role: z.string(), content: z.string() })) });

export interface Replay {
  task: FixTask;
  clone: string;
  install: string;
  /** The test files that the task's hidden tests are in, as the base has them. */
  gate: string;
  turns: { thought: string; command: string }[];
}

/** The named tasks, each with the run that mini-swe-agent recorded for it somewhere under `recordings`. */
export async function readReplays(from: { tasks: string; recordings: string; repos: string }, names: string[]) {
  const [tasks, files] = await Promise.all([readTasks(from.tasks), readdir(from.recordings, { recursive: true })]);
  return Promise.all(
    names.map(async (name): Promise<Replay> => {
      const task = tasks.find(({ instance_id }) => instance_id === name);
      const file = files.find((path) => path.endsWith(`${name}.traj.json`));
      if (!task || "faults" in task || !file) throw new Error(`${name} lacks its task or its recording.`);
      const project = projects[task.repo];
      if (!project) throw new Error(`Add the install of ${task.repo} to bench/replay/tasks.ts.`);
      const { messages } = recordingSchema.parse(JSON.parse(await readFile(join(from.recordings, file), "utf8")));
      const testFiles = [...task.test_patch.matchAll(/^--- a\/(\S+\.py)$/gm)].map(([, path]) => path);
      return {
        task,
        clone: await findClone(from.repos, task),
        install: `python3.9 -m venv .venv && .venv/bin/pip install -q ${project.packages}`,
        gate: `python -m pytest ${testFiles.join(" ")}${project.only ? ` -k '${project.only}'` : ""}`,
        turns: messages.flatMap(({ role, content }) => (role === "assistant" ? turnIn(content, project) : [])),
      };
    }),
  );
}

/** A reply with several commands was refused when it was recorded. Each harness ends the task in its own way. */
function turnIn(reply: string, { leftOut }: Project): Replay["turns"] {
  const [block, another] = reply.matchAll(/```bash\s*\n(.*?)\n```/gs);
  const command = block?.[1]?.trim();
  if (!block || !command || another || command.includes("COMPLETE_TASK_AND_SUBMIT") || leftOut?.test(command))
    return [];
  return [{ thought: reply.slice(0, block.index).trim(), command }];
}
