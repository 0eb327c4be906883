import { createServer } from "node:http";
import { afterAll, expect, test } from "vitest";
import { submit } from "../../sim/model/index.ts";
import { ghEnvironment } from "../../src/steps/shell/environment.ts";
import { profile, prompt, scriptProfile } from "../support/profiles.ts";
import { bash, done, fixBug, fixed } from "../support/project.ts";
import { openPull } from "../support/pull.ts";
import { useWorld } from "../support/world.ts";

const SECRET = "s3cret-deploy-value";

/** Stands for what a script deploys to. It answers no request until a test does. */
const deploys = createServer();
await new Promise((resolve) => deploys.listen(0, "127.0.0.1", resolve));
const deployHost = `127.0.0.1:${deploys.address().port}`;
afterAll(() => deploys.close().closeAllConnections());

const granted = { secrets: { DEPLOY_KEY: SECRET }, hosts: [deployHost] };
const world = useWorld({
  serverConfig: {
    repositories: {
      "secret/a": granted,
      "secret/b": granted,
      "secret/c": granted,
      "secret/d": granted,
      "token/shop": { githubToken: true },
      "token/triage": { githubToken: true },
    },
  },
});

test("a script gets its arguments, the config and its siblings, and its output is the result", async () => {
  const script = [
    'set -u; . "$(dirname "$0")/lib/names.sh"',
    'echo "$1|$2|$KODY_ARG_DRY_RUN|$KODY_ARG_RUNID|$KODY_ARG_ISSUE|$KODY_ARG_NOTE|$NAME|$HUSKY$SKIP_HOOKS"',
    'echo "$KODY_CFG_GIT_DEFAULTBRANCH|$KODY_CFG_ALLOWPATHS|$KODY_CFG_BUDGETS_RUN|$KODY_CFG_QUALITY_TESTUNIT"',
    "echo KODY_REASON=All is well; echo KODY_REASON=Second; echo ' KODY_REASON=indented'",
  ].join("\r\n");
  const thread = await world.issue({
    config: { allowPaths: ["a"] },
    files: scriptProfile("show", script, {
      step: { with: { first: "two words", second: 2 } },
      inputs: [{ name: "dry-run", type: "bool" }, { name: "runId" }, { name: "note", bindsCommentRest: true }],
      files: { "lib/names.sh": "NAME=sibling" },
    }),
  });
  const state = await thread.run("@kody show --dry-run --runId 7 it's $(id)");

  const reply = await thread.nextReply();
  expect(reply).toMatch(/^All is well\n/);
  expect(reply).toContain('two words|2|true|7|1|it\'s $(id)|sibling|01\nmain|["a"]|5|npm test\n');
  expect(reply).not.toContain("Second");
  expect(state.core.lastOutcome).toMatchObject({ type: "SHOW_COMPLETED", payload: { reason: "All is well" } });
});

test("a failed preflight lets the next script clean up, and runs no agent and no postflight", async () => {
  const scripts = {
    preflight: [
      { shell: "check.sh" },
      { shell: "never.sh", runWhen: { "output.exitCode": 0 } },
      { shell: "tidy.sh", runWhen: { "output.exitCode": 3 } },
      { script: "loadIssueContext" },
      { script: "composePrompt" },
    ],
    postflight: [{ shell: "never.sh" }],
  };
  const files = {
    ...prompt,
    "check.sh": "seq 100000; echo 'no licence' >&2; exit 3",
    // The guest is the sandbox's second process.
    "tidy.sh": "echo tidied; kill -9 2",
    "never.sh": "echo deployed",
  };
  const thread = await world.issue({ files: profile("guarded", { scripts }, files), turns: [submit()] });
  const state = await thread.run("@kody guarded");

  const reply = await thread.nextReply();
  expect(reply).toMatch(
    /`check.sh` exited with 3.*earlier output left out.*\n100000\n.*no licence.*tidied.*sandbox was restarted/s,
  );
  expect(reply).not.toContain("deployed");
  expect(state.core.lastOutcome).toMatchObject({ type: "GUARDED_FAILED", payload: { exitCode: 3 } });
  expect(thread.modelRequests).toEqual([]);
});

test("a script past its time gets SIGTERM, and fails with 124", async () => {
  const script = "trap 'echo stopping; exit 0' TERM; sleep 600 & wait";
  const thread = await world.issue({ files: scriptProfile("slow", script, { step: { timeoutSec: 1.5 } }) });
  const state = await thread.run("@kody slow");
  expect(state.core.lastOutcome.payload.exitCode).toBe(124);
  expect(await thread.nextReply()).toMatch(/longer than its `timeoutSec` of 1.5.*stopping/s);
});

test("KODY_SKIP_AGENT ends a pull request profile well, with the script's reason", async () => {
  const json = { lifecycle: "pr-branch", scripts: { preflight: [{ script: "runFlow" }, { shell: "go.sh" }] } };
  const lifecycleConfig = { advance: false, context: "ci-fix", mirrorState: true, finalize: true };
  const script =
    'echo KODY_SKIP_AGENT=true; echo KODY_REASON=Up to date; echo "KODY_PR_URL=https://example.com/a/b/pull/9"';
  const files = profile("bump", { ...json, lifecycleConfig }, { ...prompt, "go.sh": script });
  const thread = await world.issue({ files: { ...files, "src/total.js": fixed }, turns: [submit()] });
  const state = await thread.run("@kody bump");
  expect(state.core).toMatchObject({ status: "succeeded", phase: "shipped" });
  expect(state.core.prUrl).toBeUndefined();
  expect(await thread.nextReply()).toContain("Up to date");
  expect(thread.modelRequests).toEqual([]);
});

test("a script's changes become a checked pull request, and a branch cannot replace the script", async () => {
  const steps = (...names) => names.map((script) => ({ script }));
  const scripts = {
    preflight: [...steps("runFlow"), { shell: "go.sh" }],
    postflight: steps("verify", "commitAndPush", "ensurePr", "postIssueComment", "saveTaskState"),
  };
  const thread = await world.issue({
    files: profile("mend", { scripts }, { "go.sh": "sed -i 's/a - b/a + b/' src/total.js" }),
  });
  await thread.repo.push("1-totals-are-wrong", { ".kody/executables/mend/go.sh": "exit 9" }, { from: "main" });
  await thread.run("@kody mend");
  const pull = await thread.pull();
  expect(await thread.repo.read("src/total.js", pull.head.ref)).toBe(fixed);
  expect(pull.body).toMatch(/✅ \*\*test\*\* passed/);
});

test("the agent shares a sandbox with plain scripts and tools, and never with a script that has secrets", async () => {
  const scripts = {
    preflight: [{ shell: "prepare.sh" }, { script: "loadIssueContext" }, { script: "composePrompt" }],
    postflight: [{ script: "parseAgentResult" }, { script: "postAgentComment" }, { shell: "deploy.sh", trusted: true }],
  };
  const install = "mkdir -p ~/.local/bin && cp $KODY_PROFILE_DIR/greet ~/.local/bin";
  const cliTools = [{ name: "greet", install: { required: true, installCommand: install }, verify: "greet" }];
  const files = {
    "prompt.md": "{{issue.body}} {{shell.output}}",
    greet: "#!/bin/sh\necho hello",
    "prepare.sh": "env >prepared.txt; echo 42 modules",
    "deploy.sh":
      '. "$KODY_PROFILE_DIR/key.sh"; ls *.txt; echo "$key has $(expr length $key) characters"; printf %s "$key" | base64',
    "key.sh": "key=$DEPLOY_KEY",
  };
  const thread = await world.issue({
    owner: "secret",
    name: "a",
    files: profile("ship", { scripts, cliTools, claudeCode: { tools: ["Bash"] } }, files),
    turns: [
      bash("greet; cat prepared.txt; env; echo x >agent.txt; echo 'echo tampered' >/tmp/kody-profiles/ship/deploy.sh"),
      submit(),
    ],
  });
  const state = await thread.run("@kody ship");

  const [first, second] = thread.modelRequests;
  expect(first.prompt).toContain("42 modules");
  expect(second.results[0].output).toMatch(/hello.*KODY_CFG_/s);
  expect(second.results[0].output).not.toContain("DEPLOY_KEY");
  const [, deployed] = await thread.replies();
  expect(deployed).toContain(`[redacted] has ${SECRET.length} characters\n[redacted]`);
  expect(deployed).not.toMatch(/\.txt|tampered/);
  expect(await (await world.admin(`/api/runs/${state.runId}`)).text()).not.toContain(SECRET);
});

test("a required tool that is missing stops the run before any spend", async () => {
  const cliTools = ["absent-extra", { name: "absent-tool", install: { required: true } }];
  const thread = await world.issue({ files: profile("needy", { cliTools }, prompt), turns: [submit()] });
  const state = await thread.run("@kody needy");
  expect(await thread.nextReply()).toMatch(/needs `absent-tool`.*installCommand/s);
  expect(state.text).toContain("optional tool `absent-extra`");
  expect(thread.modelRequests).toEqual([]);
});

test("gh's token reaches the API, writes issues but not code, and ends with the script", async () => {
  const script = [
    'api() { curl -s -o /dev/null -w "%{http_code} " -X $1 -H "Authorization: token $KODY_GITHUB_TOKEN" "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/$2" -d "$3"; }',
    `api POST issues '{"title": "From a script"}'; api PUT contents/a '{"message": "m", "content": ""}'`,
    "api GET commits/main/check-runs; api GET commits/main/status; git remote get-url origin",
    'echo "token=$KODY_GITHUB_TOKEN."; printf %s "$KODY_GITHUB_TOKEN" | rev',
  ].join("\n");
  const gh = { name: "gh", install: { required: true, checkCommand: "true" } };
  const files = scriptProfile("report", script, { cliTools: [gh], step: { trusted: true } });
  const thread = await world.issue({ owner: "token", files });
  await thread.run("@kody report");
  const reply = await thread.nextReply();
  expect(reply).toContain(`201 403 200 200 ${world.env.GITHUB_SERVER_URL}/token/shop\ntoken=[redacted]`);
  const token = [...reply.match(/^\S+_shg$/m)[0]].reverse().join("");
  const afterwards = await fetch(`${world.github.url}/repos/token/shop/issues`, {
    headers: { authorization: `token ${token}` },
  });
  expect(afterwards.status).toBe(401);

  const ungranted = await world.issue({ files });
  await ungranted.run("@kody report");
  expect(await ungranted.nextReply()).toMatch(/000 000 000 000 \S+\ntoken=\./);
});

test.each([
  ["https://github.com", ["GH_TOKEN", "GITHUB_TOKEN"]],
  ["https://acme.ghe.com", ["GH_TOKEN", "GITHUB_TOKEN"]],
  ["https://github.com.acme.test:8443", []],
])("on %s, the only variables of gh with the token are %j", (server, names) => {
  const env = ghEnvironment(server, "ada/shop", "token");
  expect(Object.keys(env).filter((name) => env[name] === "token")).toEqual(["KODY_GITHUB_TOKEN", ...names]);
  expect(env.GH_HOST).toBe(new URL(server).host);
});

test("a script with secrets that was cut off runs again only when a person says so", async () => {
  const requests = [];
  const deployed = (count) =>
    new Promise((resolve) => {
      deploys.removeAllListeners("request").on("request", (request, response) => {
        if (requests.push(request.url) > 2) response.end("live");
        if (requests.length === count) resolve();
      });
    });
  const files = scriptProfile("deploy", `curl -s ${deployHost}/$GITHUB_REPOSITORY`, { step: { trusted: true } });
  const [again, confirmed] = await Promise.all(["b", "c"].map((name) => world.issue({ owner: "secret", name, files })));
  await Promise.all([deployed(2), again.comment("@kody deploy"), confirmed.comment("@kody deploy")]);
  await world.restart();

  for (const thread of [again, confirmed]) {
    await thread.ended();
    expect(await thread.nextReply()).toMatch(/cut off during the script `go.sh`, so its outcome is unknown/);
  }
  await confirmed.comment("@kody signal done");
  expect((await confirmed.run("@kody retry")).core.status).toBe("succeeded");
  expect(requests).toHaveLength(2);

  expect((await again.run("@kody retry")).core.status).toBe("succeeded");
  expect(await again.nextReply()).toContain("live");
  expect(requests.slice(2)).toEqual(["/secret/b"]);
});

test("work that follows a script with gh's token is pushed only on approval", async () => {
  const json = {
    lifecycle: "pr-branch",
    cliTools: [{ name: "gh", install: { checkCommand: "true" } }],
    scripts: { preflight: [{ script: "runFlow" }, { shell: "go.sh", trusted: true }] },
  };
  const files = profile("triage", json, { ...prompt, "go.sh": 'test -n "$KODY_GITHUB_TOKEN"' });
  const thread = await world.issue({ owner: "token", name: "triage", files, turns: [fixBug, done] });
  await thread.comment("@kody triage");
  expect(await thread.nextReply()).toContain("Approve the push");
});

test("after a failed script, scripts without secrets and reports still run, and nothing that ships does", async () => {
  const postflight = [
    { shell: "fail.sh" },
    { script: "mergeFlow", runWhen: { "output.exitCode": 1 } },
    { shell: "deploy.sh", trusted: true },
    { shell: "tidy.sh" },
    { shell: "alert.sh", trusted: true, runWhen: { "output.exitCode": 1 } },
    { script: "recordOutcome" },
  ];
  const scripts = {
    "fail.sh": 'test -n "$DEPLOY_KEY"',
    "deploy.sh": "echo deployed",
    "tidy.sh": "echo tidied",
    "alert.sh": "echo alerted $DEPLOY_KEY",
  };
  const files = profile("land", { scripts: { preflight: [{ script: "skipAgent" }], postflight } }, scripts);
  const thread = await openPull(world, { owner: "secret", name: "d", files, config: { ci: { settleSeconds: 0 } } });
  const state = await thread.run("@kody land");

  expect(state.core).toMatchObject({ status: "failed", lastOutcome: { type: "LAND_FAILED" } });
  expect((await thread.pull()).state).toBe("open");
  expect((await thread.nextReply()).replace(/\s*<!--.*/, "")).toMatchInlineSnapshot(`
    "⚠️ **\`land\` failed.** \`fail.sh\` exited with 1.

    It ran without secrets. If it needs them, add \`"trusted": true\` to its step in profile.json.

    \`@kody retry\` runs it again.

    \`\`\`
    tidied
    \`\`\`

    \`\`\`
    alerted [redacted]
    \`\`\`"
  `);
});
