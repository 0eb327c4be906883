import { z } from "zod";
import { branchTip } from "../git/storage.ts";
import { fullName, type MergeMethod, type Protection } from "../model.ts";
import { created, found, noContent, Refusal } from "../reply.ts";
import { input, paged, param, type RepoCall, repoRoute } from "../route.ts";
import { rulesetsFor } from "../rulesets.ts";

const named = z.array(z.object({ context: z.string() })).default([]);

const classicSchema = z.object({
  required_status_checks: z
    .object({ strict: z.boolean().default(false), contexts: z.array(z.string()).default([]), checks: named })
    .nullish(),
  required_pull_request_reviews: z.object({ required_approving_review_count: z.int().default(1) }).nullish(),
  enforce_admins: z.boolean().nullish(),
  allow_force_pushes: z.boolean().nullish(),
});

const mergeRuleSchema = z.object({
  type: z.enum(["pull_request", "required_status_checks", "non_fast_forward", "deletion", "merge_queue"]),
  parameters: z
    .object({
      required_approving_review_count: z.int().default(0),
      required_status_checks: named,
      merge_method: z.enum(["MERGE", "SQUASH", "REBASE"]).default("MERGE"),
      strict_required_status_checks_policy: z.boolean().default(false),
    })
    .prefault({}),
});

const pushRuleSchema = z.union([
  z.object({ type: z.enum(["creation", "update", "required_signatures"]) }),
  z.object({
    type: z.enum([
      "branch_name_pattern",
      "commit_message_pattern",
      "commit_author_email_pattern",
      "committer_email_pattern",
    ]),
    parameters: z.object({
      operator: z.enum(["starts_with", "ends_with", "contains", "regex"]),
      pattern: z.string(),
      negate: z.boolean().default(false),
    }),
  }),
]);

const rulesetSchema = z.object({
  name: z.string(),
  enforcement: z.enum(["active", "disabled", "evaluate"]),
  conditions: z.object({
    ref_name: z.object({ include: z.array(z.string()), exclude: z.array(z.string()).default([]) }),
  }),
  bypass_actors: z.array(z.object({ actor_type: z.string(), actor_id: z.int().nullish() })).default([]),
  rules: z.array(z.union([mergeRuleSchema, pushRuleSchema])),
});

function createRuleset(call: RepoCall) {
  const { hub, repo } = call;
  const { name, enforcement, conditions, rules, bypass_actors } = input(call, rulesetSchema);
  const id = hub.nextId();
  const view = created({ id, name, enforcement, source: fullName(repo) });
  if (enforcement !== "active") return view;

  const forMerges = rules.flatMap((rule) => mergeRuleSchema.safeParse(rule).data ?? []);
  const rule = (type: string) => forMerges.find((candidate) => candidate.type === type)?.parameters;
  const method = rule("merge_queue")?.merge_method;
  for (const ref of forMerges.length > 0 ? conditions.ref_name.include : []) {
    if (/\*|~ALL/.test(ref)) throw new Refusal(422, "The simulator takes rules for merges only on named branches.");
    repo.protections.set(ref === "~DEFAULT_BRANCH" ? repo.defaultBranch : ref.slice("refs/heads/".length), {
      requiredChecks: rule("required_status_checks")?.required_status_checks.map(({ context }) => context) ?? [],
      strict: rule("required_status_checks")?.strict_required_status_checks_policy ?? false,
      approvals: rule("pull_request")?.required_approving_review_count,
      enforceAdmins: true,
      allowForcePushes: !rule("non_fast_forward"),
      rulesetId: id,
      queue: method && { method: method.toLowerCase() as MergeMethod, pulls: [] },
    });
  }
  repo.rulesets.push({
    ...{ id, name, ...conditions.ref_name },
    rules: rules.flatMap((each) => pushRuleSchema.safeParse(each).data ?? []),
    isBypassedByApp: bypass_actors.some((it) => it.actor_type === "Integration" && it.actor_id === hub.app.id),
  });
  return view;
}

function classicView(call: RepoCall) {
  const stored = call.repo.protections.get(param(call, "branch"));
  const rules = found(!stored?.rulesetId && stored, "Branch not protected");
  const url = call.url.href;
  const contexts = rules.requiredChecks;
  const checks = contexts.map((context) => ({ context, app_id: null }));
  const reviews = { dismiss_stale_reviews: false, require_code_owner_reviews: false };
  return {
    url,
    required_status_checks:
      contexts.length > 0 ? { url, contexts_url: url, strict: rules.strict, contexts, checks } : undefined,
    required_pull_request_reviews:
      rules.approvals === undefined ? undefined : { url, ...reviews, required_approving_review_count: rules.approvals },
    enforce_admins: { url, enabled: rules.enforceAdmins },
    allow_force_pushes: { enabled: rules.allowForcePushes },
  };
}

function ruleViews({ requiredChecks, strict, approvals, allowForcePushes, queue }: Protection) {
  const checks = {
    required_status_checks: requiredChecks.map((context) => ({ context })),
    strict_required_status_checks_policy: strict,
  };
  const reviews = {
    required_approving_review_count: approvals,
    ...{ dismiss_stale_reviews_on_push: false, require_code_owner_review: false },
    ...{ require_last_push_approval: false, required_review_thread_resolution: false },
  };
  return [
    { type: "deletion" },
    ...(queue ? [{ type: "merge_queue" }] : []),
    ...(allowForcePushes ? [] : [{ type: "non_fast_forward" }]),
    ...(approvals === undefined ? [] : [{ type: "pull_request", parameters: reviews }]),
    ...(requiredChecks.length === 0 ? [] : [{ type: "required_status_checks", parameters: checks }]),
  ];
}

/** For merges, a branch has classic protection or one ruleset: whichever was set last. */
export const protectionRoutes = [
  repoRoute("GET /branches/{branch}/protection", "administration:read", "admin", classicView),
  repoRoute("PUT /branches/{branch}/protection", "administration:write", "admin", (call) => {
    const branch = param(call, "branch");
    found(branchTip(call.repo, branch), "Branch not found");
    const { required_status_checks: required, ...given } = input(call, classicSchema);
    call.repo.protections.set(branch, {
      requiredChecks: required ? [...required.contexts, ...required.checks.map(({ context }) => context)] : [],
      strict: required?.strict ?? false,
      approvals: given.required_pull_request_reviews?.required_approving_review_count,
      enforceAdmins: given.enforce_admins ?? false,
      allowForcePushes: given.allow_force_pushes ?? false,
    });
    return classicView(call);
  }),
  repoRoute("DELETE /branches/{branch}/protection", "administration:write", "admin", (call) => {
    found(call.repo.protections.delete(param(call, "branch")), "Branch not protected");
    return noContent();
  }),

  repoRoute("POST /rulesets", "administration:write", "admin", createRuleset),
  repoRoute("GET /rulesets/{ruleset_id}", "metadata:read", "read", (call) => {
    const { id, name, isBypassedByApp } = found(
      call.repo.rulesets.find((ruleset) => ruleset.id === Number(param(call, "ruleset_id"))),
    );
    const current_user_can_bypass = isBypassedByApp && call.actor.kind === "installation" ? "always" : "never";
    return { id, name, enforcement: "active", source: fullName(call.repo), current_user_can_bypass };
  }),
  repoRoute("GET /rules/branches/{branch}", "metadata:read", "read", (call) => {
    const branch = param(call, "branch");
    const protection = call.repo.protections.get(branch);
    const forMerges = protection?.rulesetId ? [{ id: protection.rulesetId, rules: ruleViews(protection) }] : [];
    const source = { ruleset_source_type: "Repository", ruleset_source: fullName(call.repo) };
    const views = [...forMerges, ...rulesetsFor(call.repo, branch)].flatMap(({ id, rules }) =>
      rules.map((rule) => ({ ...rule, ...source, ruleset_id: id })),
    );
    return paged(call, views, (view) => view);
  }),
];
