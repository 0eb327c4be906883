import { preparationFailure, runCommand } from "./commands.ts";
import type { RunSandboxes, WorkspaceOptions } from "./types.ts";
import type { View } from "./view.ts";
import { type Services, Views } from "./views.ts";
import { AgentWorkspace } from "./workspace.ts";

/** A sandbox takes memory, so the one that was started ahead for the gates ends if they are not asked for soon. */
const SPARE_IDLE_MS = 1000;

export function openRunSandboxes(services: Services, options: WorkspaceOptions, folder: string): RunSandboxes {
  const { store, project, trustedCommit } = options;
  const views = new Views(services, options, folder);
  /** A view of the default branch in which none of the repository's code has run. */
  let spare: Promise<View | undefined> | undefined;
  let spareTimer: NodeJS.Timeout | undefined;
  let branch = "gates";

  async function prepareSpare(): Promise<View> {
    const view = views.create(await views.plan(trustedCommit));
    await view.enter(await views.access("registries"));
    await view.checkOut({ branch, parents: [trustedCommit], tree: trustedCommit });
    spareTimer = setTimeout(() => view.stop().catch(() => {}), SPARE_IDLE_MS).unref();
    return view;
  }

  async function takeSpare(): Promise<View | undefined> {
    const pending = spare;
    spare = undefined;
    const view = await pending;
    if (view) clearTimeout(spareTimer);
    return view;
  }

  return {
    openWorkspace(start) {
      branch = start.branch;
      return new AgentWorkspace(views, options, start);
    },

    prepareGates() {
      // If this fails, the gates start a view of their own and report why.
      if (project.gates.length > 0) spare ??= prepareSpare().catch(() => undefined);
    },

    async runGates({ tree, parent }, gates = project.gates) {
      if (gates.length === 0 && !project.setup && !project.build) return [];
      const plan = await views.plan(tree);
      const view = (plan.isWarm && (await takeSpare())) || views.create(plan);
      try {
        const results = await views.prepareFresh(view, plan, { branch, parents: [parent], tree });
        if (results.some(({ passed }) => !passed)) return results;
        const sandbox = await view.enter(await views.access("registries"));
        for (const gate of gates) {
          options.onActivity(`Running the ${gate.name} gate`);
          results.push(await runCommand(sandbox, gate, views.signal));
        }
        return results;
      } finally {
        // The results need not wait for this. Closing the run's sandboxes does, and tries again.
        views.discard(view).catch(() => {});
      }
    },

    async withView({ commit, trusted }, use) {
      const reach = trusted ? "trusted" : "registries";
      const tree = await store.treeOf(commit);
      const plan = await views.plan(tree);
      const view = views.create(plan);
      try {
        const results = await views.prepareFresh(view, plan, { branch, parents: [commit], tree }, reach);
        const failed = results.find(({ passed }) => !passed);
        if (failed) throw preparationFailure(failed, commit.slice(0, 7), options.secrets);
        return await use(await view.enter(await views.access(reach)));
      } finally {
        await views.discard(view);
      }
    },

    close() {
      clearTimeout(spareTimer);
      return views.close();
    },
  };
}
