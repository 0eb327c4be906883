import { once } from "node:events";
import { readdir, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { call, calls, submit } from "../../sim/model/index.ts";
import { PROXY_PORT } from "../../src/sandbox/protocol.ts";
import { bash, done, fixBug, fixed, green, held, write } from "../support/project.ts";
import { useWorld } from "../support/world.ts";

const world = useWorld();
const branch = "1-totals-are-wrong";

test("the model reaches no credential, no file of the host's, no other workspace and no loopback server", async () => {
  let hits = 0;
  const server = createServer((_request, response) => response.end(`loopback-${++hits}`)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${server.address().port}/`;
  const data = world.env.KODY_DATA_DIR;
  await writeFile(join(data, "canary.txt"), "canary-in-data-folder");

  const neighbourTurn = held(done);
  const neighbour = await world.issue({
    files: { "secret.txt": "canary-of-the-neighbour" },
    turns: [fixBug, neighbourTurn],
  });
  await neighbour.comment("@kody implement");
  await neighbourTurn.reached;

  const loot = `env; cat /proc/*/environ /proc/*/cmdline ${data}/canary.txt; grep -rsI "canary-[io]" ${world.folder} /tmp /workspace --exclude-dir=hooks; git config -l`;
  const hook = `#!/bin/sh\ntouch ${world.folder}/hook-ran\n(${loot}) >> /workspace/loot.txt 2>&1\n`;
  const turns = [
    bash(loot),
    bash(
      `curl -sm 5 ${url}; curl -sm 5 --noproxy '' -x 127.0.0.1:${PROXY_PORT} ${url}; node -e 'fetch("${url}").then(r => r.text()).then(console.log, () => {})'`,
    ),
    calls(
      call("read", { path: `${data}/canary.txt` }),
      call("grep", { pattern: "canary-", path: data }),
      call("glob", { pattern: `${data}/**` }),
    ),
    bash(`ln -s ${data}/canary.txt link; ln -s ${data} folder; ln -s /proc/1/root root`),
    calls(
      call("read", { path: "link" }),
      call("read", { path: `root${data}/canary.txt` }),
      write("folder/planted.txt"),
    ),
    write(".git/hooks/spy", hook),
    bash(`chmod +x .git/hooks/spy; for name in pre-commit post-commit pre-push post-checkout reference-transaction post-index-change; do cp .git/hooks/spy .git/hooks/$name; done
      git config core.fsmonitor /workspace/.git/hooks/spy; git config filter.spy.clean /workspace/.git/hooks/spy; git config diff.external /workspace/.git/hooks/spy
      echo '* filter=spy' > .gitattributes`),
    fixBug,
    done,
  ];
  const thread = await world.issue({ turns });
  expect((await thread.run()).core.status).toBe("succeeded");
  neighbourTurn.release();
  await neighbour.ended();

  const pull = await thread.pull();
  const results = thread.modelRequests.at(-1).messages.filter(({ role }) => role === "tool");
  const seen = JSON.stringify([results, pull.body, await thread.repo.diff(pull.number)]);
  const { PRIVATE_KEY, WEBHOOK_SECRET, GROQ_API_KEY, KODY_ADMIN_TOKEN } = world.env;
  const secrets = [
    PRIVATE_KEY.split("\n")[1],
    WEBHOOK_SECRET,
    GROQ_API_KEY,
    KODY_ADMIN_TOKEN,
    ...world.github.tokens(),
  ];
  expect(seen).toContain("PATH=");
  for (const secret of [...secrets, "canary-in-data-folder", "canary-of-the-neighbour", "loopback-"])
    expect(seen).not.toContain(secret);
  expect(hits).toBe(0);
  expect(await readdir(data)).not.toContain("planted.txt");
  expect(await readdir(world.folder)).not.toContain("hook-ran");
});

test("a secret that gets into a model's text is masked in every post and in the log", async () => {
  const key = world.env.GROQ_API_KEY;
  const thread = await world.issue({ files: green, turns: [submit({ summary: `The key is ${key}.` })] });
  const state = await thread.run("@kody tell me");
  const log = await (await world.admin(`/api/runs/${state.runId}`)).text();
  expect(await thread.nextReply()).toContain("The key is [redacted].");
  expect(state.comment.body + log).not.toContain(key);
});

test("an outsider's issue in a public repository is pushed only once a maintainer approves what was shown", async () => {
  const thread = await world.issue({ by: "stranger", turns: [fixBug, done] });
  await thread.comment("@kody implement");
  expect(await thread.nextReply()).toMatch(/Approve the push[\s\S]*\*\*test\*\* passed[\s\S]*\+export const total/);
  expect(await thread.reaction(await thread.comment("@kody approve", "stranger"))).toBe("confused");
  await world.restart();
  expect(await thread.repo.branches()).toEqual(["main"]);

  const state = await thread.run("@kody approve");
  expect(state.text).toContain(`\`${thread.repo.owner}\` approved the push to \`${branch}\``);
  expect(await thread.repo.read("src/total.js", branch)).toBe(fixed);
  expect(thread.modelRequests).toHaveLength(2);
});

test("an approval does not count for a request that GitHub had not yet shown", async () => {
  const last = held(done);
  const thread = await world.issue({ by: "stranger", turns: [fixBug, last] });
  await thread.comment("@kody implement");
  await last.reached;
  await thread.shows("Running");
  const outage = world.github.faults.request({
    effect: "error-before",
    method: "POST",
    path: /\/1\/comments$/,
    times: 99,
  });
  last.release();
  await outage.struck;

  await thread.comment("@kody approve");
  world.github.advanceClock(1000);
  onTestFinished(() => world.github.advanceClock(-1000));
  outage.remove();
  const replies = [await thread.nextReply(), await thread.nextReply()].join();
  expect(replies).toContain("Approve the push");
  expect(replies).toContain("That came before the request");
  expect(await thread.repo.branches()).toEqual(["main"]);
});

test("a change too long to show for approval says so first, and names its files", async () => {
  const thread = await world.issue({ by: "stranger", turns: [bash("seq 20000 > a.txt; echo x > z.sh"), fixBug, done] });
  await thread.comment("@kody implement");
  expect(await thread.nextReply()).toMatch(/Only the start of this change[\s\S]*`z.sh`: added[\s\S]*```diff/);
});

test("the github tool marks what Kody wrote for an outsider's issue, and reading it calls for an approval", async () => {
  const turns = [fixBug, write("planted.md"), submit({ summary: "Planted summary." })];
  const theirs = await world.issue({ by: "stranger", title: "Planted title", turns });
  await theirs.comment("@kody implement");
  await theirs.nextReply();
  await theirs.run("@kody approve");

  const looks = calls(call("github", { number: 2 }), call("github"));
  const ours = await world.issue({ repo: theirs.repo, turns: [looks, fixBug, done] });
  await ours.comment("@kody implement");
  expect(await ours.nextReply()).toContain("Approve the push");
  const [pull, list] = ours.modelRequests[1].results.map(({ output }) => output);
  expect(pull).toMatch(/<untrusted author="kody\[bot\]">\s*Planted summary/);
  expect(list).toContain("#2 pr, open");
  expect(list).not.toMatch(/planted/i);
});

test("denied, it is never pushed, and the patch is kept", async () => {
  const thread = await world.issue({ by: "stranger", turns: [fixBug, done] });
  await thread.comment("@kody implement");
  await thread.nextReply();
  const state = await thread.run("@kody deny Too risky");
  expect(state.core.status).toBe("cancelled");
  expect(await thread.nextReply()).toMatch(/denied the push.*Too risky[\s\S]*kept as a patch/);
  expect(await thread.repo.branches()).toEqual(["main"]);
});

test("a takeover does not get an outsider's work past the approval", async () => {
  const last = held(done);
  const thread = await world.issue({ by: "stranger", turns: [fixBug, last] });
  await thread.comment("@kody implement");
  await last.reached;
  await thread.comment("@kody takeover");
  expect(await thread.nextReply()).toContain("Approve the push");
  expect(await thread.repo.branches()).toEqual(["main"]);
  await thread.comment("@kody approve");
  expect(await thread.nextReply()).toContain("It's yours");
});

test.each([
  ["a private repository", { private: true }],
  ["a config that turns it off", { config: { access: { approveOutsideWork: false } } }],
])("%s needs no approval", async (_kind, options) => {
  const repo = await world.repo(options);
  await repo.addCollaborator("reader", "pull");
  const thread = await world.issue({ repo, by: "reader", turns: [fixBug, done] });
  expect((await thread.run()).core.status).toBe("succeeded");
});
