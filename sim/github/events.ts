import type { Hub } from "./hub.ts";
import { type Account, type Installation, type Issue, nodeId, type Repo } from "./model.ts";
import { installationView, userView } from "./views/accounts.ts";
import { issueView } from "./views/issues.ts";
import { pullView } from "./views/pulls.ts";
import { repoView } from "./views/repos.ts";
import type { Payload } from "./webhooks.ts";

function publish(hub: Hub, event: string, payload: Payload): void {
  for (const observer of hub.observers) observer({ kind: "webhook", event, payload });
  hub.webhooks.publish(event, payload);
}

/** Tells the App, if it is installed on the repository and subscribes to the event. */
export function emit(hub: Hub, repo: Repo, by: Account, event: string, payload: Payload): void {
  const installation = hub.installationOf(repo);
  if (!installation || installation.suspended || !hub.app.events.includes(event)) return;
  publish(hub, event, {
    repository: repoView(hub, repo),
    ...payload,
    sender: userView(hub, by),
    installation: { id: installation.id, node_id: nodeId("Installation", installation.id) },
  });
}

/** An `issues` event, or a `pull_request` event if that is what the issue is. */
export async function emitChange(hub: Hub, issue: Issue, by: Account, payload: Payload): Promise<void> {
  issue.updatedAt = hub.now();
  if (!issue.pull) return emit(hub, issue.repo, by, "issues", { ...payload, issue: issueView(hub, issue) });
  const pull_request = await pullView(hub, issue.pull);
  emit(hub, issue.repo, by, "pull_request", { ...payload, number: issue.number, pull_request });
}

/** Every App gets these, whatever it subscribes to. */
export function emitInstallation(hub: Hub, installation: Installation, by: Account, event: string, payload: Payload) {
  publish(hub, event, { ...payload, installation: installationView(hub, installation), sender: userView(hub, by) });
}
