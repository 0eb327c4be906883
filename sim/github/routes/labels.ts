import { z } from "zod";
import { emitChange } from "../events.ts";
import type { Issue, Label } from "../model.ts";
import { created, found, invalid, limitLength, noContent } from "../reply.ts";
import { input, paged, param, type RepoCall, repoRoute, sender } from "../route.ts";
import { issueOf } from "../threads.ts";
import { labelView } from "../views/issues.ts";

const read = "issues|pull_requests:read";
const write = "issues|pull_requests:write";

export const labelNames = z.array(z.union([z.string(), z.object({ name: z.string() }).transform(({ name }) => name)]));
const labelList = z.union([labelNames, z.object({ labels: labelNames }).transform(({ labels }) => labels)]);
const labelSchema = z.object({
  name: z.string().min(1),
  color: z.string().optional(),
  description: z.string().optional(),
});

const named = (labels: Label[], name: string) =>
  labels.find((label) => label.name.toLowerCase() === name.toLowerCase());

function check({ name, color, description }: Partial<z.infer<typeof labelSchema>>): void {
  limitLength("Label", "name", name, 50);
  limitLength("Label", "description", description, 100);
  if (color !== undefined && !/^[0-9a-f]{6}$/i.test(color)) throw invalid("Label", { field: "color", code: "invalid" });
}

function addLabel({ hub, repo }: RepoCall, fields: z.infer<typeof labelSchema>): Label {
  check(fields);
  if (named(repo.labels, fields.name)) throw invalid("Label", { field: "name", code: "already_exists" });
  const label = { id: hub.nextId(), color: "ededed", description: null, ...fields };
  repo.labels.push(label);
  return label;
}

/** Putting an unknown label on an issue creates it. */
export function ensureLabel(call: RepoCall, name: string): Label {
  return named(call.repo.labels, name) ?? addLabel(call, { name });
}

export async function setLabels(call: RepoCall, issue: Issue, labels: Label[], before = issue.labels) {
  const { hub, repo } = call;
  const after = [...new Set(labels)];
  issue.labels = after;
  const announce = (action: string, from: Label[], without: Label[]) =>
    from
      .filter((label) => !without.includes(label))
      .map((label) => emitChange(hub, issue, sender(call), { action, label: labelView(hub, repo, label) }));
  await Promise.all([...announce("unlabeled", before, after), ...announce("labeled", after, before)]);
  return after.map((label) => labelView(hub, repo, label));
}

const givenLabels = (call: RepoCall) => input(call, labelList).map((name) => ensureLabel(call, name));
const labelOf = (call: RepoCall) => found(named(call.repo.labels, param(call, "name")));
const list = (call: RepoCall, labels: Label[]) => paged(call, labels, (label) => labelView(call.hub, call.repo, label));

export const labelRoutes = [
  repoRoute("GET /labels", read, "read", (call) => list(call, call.repo.labels)),
  repoRoute("POST /labels", write, "write", (call) =>
    created(labelView(call.hub, call.repo, addLabel(call, input(call, labelSchema)))),
  ),
  repoRoute("GET /labels/{name}", read, "read", (call) => labelView(call.hub, call.repo, labelOf(call))),
  repoRoute("PATCH /labels/{name}", write, "write", (call) => {
    const label = labelOf(call);
    const { new_name: name = label.name, ...rest } = input(
      call,
      labelSchema.omit({ name: true }).extend({ new_name: z.string().optional() }),
    );
    check({ name, ...rest });
    return labelView(call.hub, call.repo, Object.assign(label, { name, ...rest }));
  }),
  repoRoute("DELETE /labels/{name}", write, "write", (call) => {
    const label = labelOf(call);
    for (const holder of [call.repo, ...call.repo.issues]) holder.labels = holder.labels.filter((it) => it !== label);
    return noContent();
  }),

  repoRoute("GET /issues/{issue_number}/labels", read, "read", (call) => list(call, issueOf(call).labels)),
  repoRoute("POST /issues/{issue_number}/labels", write, "triage", (call) =>
    setLabels(call, issueOf(call), [...issueOf(call).labels, ...givenLabels(call)]),
  ),
  repoRoute("PUT /issues/{issue_number}/labels", write, "triage", (call) =>
    setLabels(call, issueOf(call), givenLabels(call)),
  ),
  repoRoute("DELETE /issues/{issue_number}/labels/{name}", write, "triage", (call) => {
    const issue = issueOf(call);
    const label = found(named(issue.labels, param(call, "name")), "Label does not exist");
    return setLabels(
      call,
      issue,
      issue.labels.filter((other) => other !== label),
    );
  }),
];
