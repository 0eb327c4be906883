import { expect, test } from "vitest";
import { person } from "../../sim/github/person.ts";
import { useEngine } from "../support/engine.ts";

const engine = useEngine();
const CONFIG = ".kody/shared/kody.config.json";
const read = async (path) => (await engine.admin(path)).json();

/** A command that shows its word and the budget that it sees, in its thread. */
const saying = (folder, word, trusted = false) => ({
  [`${folder}/profile.json`]: JSON.stringify({ scripts: { preflight: [{ shell: "say.sh", trusted }] } }),
  [`${folder}/say.sh`]: `echo "${word}: run $KODY_CFG_BUDGETS_RUN, day $KODY_CFG_BUDGETS_DAY, lint '$KODY_CFG_QUALITY_LINT'"`,
});

async function answerTo(thread, command) {
  await thread.comment(command);
  await engine.idle();
  return JSON.stringify((await thread.replies()).at(-1));
}

test("the owner's .github serves a repository under its own files, follows a push, and shows on the pages", async () => {
  const owner = "shares-config";
  const files = saying(".kody/executables/deploy", "own", true);
  const thread = await engine.issue({ owner, private: true, files, config: { budgets: { run: 7 } } });
  expect(await answerTo(thread, "@kody help")).not.toContain("audit");

  const config = { budgets: { run: 3, day: 20 }, quality: { lint: "true" }, allowPaths: ["**"] };
  const shared = { [CONFIG]: JSON.stringify(config), ...saying(".kody/shared/executables/audit", "shared") };
  const dotGitHub = await person(engine.github, owner).createRepo({ name: ".github", private: true, files: shared });
  await engine.idle();
  expect(await answerTo(thread, "@kody audit")).toContain("shared: run 7, day 20, lint 'true'");

  const [{ id, progress }] = (await read(`/api/runs?repo=${thread.repo.fullName}`)).runs;
  const from = `${owner}/.github:${CONFIG}`;
  expect([...progress.config, ...progress.environment]).toEqual(
    expect.arrayContaining([
      {
        section: "Commands",
        name: "audit",
        value: "",
        source: `${owner}/.github:.kody/shared/executables/audit/profile.json`,
      },
      { section: "Config", name: "budgets.run", value: "7", source: "kody.config.json" },
      { section: "Config", name: "budgets.day", value: "20", source: from },
      { section: "Left out", name: "", value: expect.stringContaining("allowPaths"), source: from },
      { section: "Gates", name: "lint", value: "true", source: from },
    ]),
  );
  expect((await read(`/api/repositories?q=${owner}`)).repositories).toMatchObject([
    {
      name: thread.repo.fullName,
      environment: { gates: expect.arrayContaining(["lint"]), usesSharedConfig: true },
      lastRun: { id, state: "succeeded" },
    },
  ]);
  expect(await answerTo(thread, "@kody deploy")).toContain("own: run 7, day 50, lint ''");

  await dotGitHub.push("main", { [CONFIG]: JSON.stringify({ budgets: { day: 30 } }) });
  await engine.github.delivered();
  expect(await answerTo(thread, "@kody audit")).toContain("shared: run 7, day 30");
});

test("a .github that is private serves no public repository, from the moment that it turns so", async () => {
  const owner = "turns-private";
  const files = { [CONFIG]: JSON.stringify({ aliases: { "hush-hush": "plan" } }) };
  const dotGitHub = await person(engine.github, owner).createRepo({ name: ".github", private: false, files });
  const thread = await engine.issue({ owner, private: false });
  expect(await answerTo(thread, "@kody help")).toContain("hush-hush");
  await dotGitHub.request("PATCH", "", { private: true });
  expect(await answerTo(thread, "@kody help")).not.toContain("hush-hush");

  const closed = await engine.issue({ owner, name: "vault", private: true });
  expect(await answerTo(closed, "@kody help")).toContain("hush-hush");
});
