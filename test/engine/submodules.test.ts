import { expect, test } from "vitest";
import { repositoryAt } from "../../src/git/submodules.ts";
import { useEngine } from "../support/engine.ts";
import { bash, done, write } from "../support/project.ts";

const world = useEngine();

/** Commits a `.gitmodules`, and a link to each repository's tip. */
async function link(repo, submodules) {
  const text = submodules.map(([path, url]) => `[submodule "${path}"]\r\n\tpath = ${path}\r\n\turl = ${url}\r\n`);
  const parent = await repo.push("main", { ".gitmodules": text.join("") });
  const links = submodules.map(async ([path, , to]) => ({ path, mode: "160000", type: "commit", sha: await to.tip() }));
  const base = await repo.request("GET", `/git/commits/${parent}`);
  const tree = await repo.request("POST", "/git/trees", { base_tree: base.tree.sha, tree: await Promise.all(links) });
  const { sha } = await repo.request("POST", "/git/commits", { message: "Link", tree: tree.sha, parents: [parent] });
  await repo.request("PATCH", "/git/refs/heads/main", { sha });
}

/** `lib`, which has `core` in it, is granted, and `lib-extra` is not. All three are private. */
async function shopWithSubmodules({ turns, isPrivate = true }) {
  const gate = "grep -q lib lib/name && grep -q core lib/core/name && [ ! -e extra/name ]";
  const config = { quality: { testUnit: gate } };
  const thread = await world.issue({ turns, config, private: isPrivate });
  const { owner, person, fullName } = thread.repo;
  const create = (name) => person.createRepo({ name, private: true, files: { name } });
  const [lib, core, extra] = [await create("lib"), await create("core"), await create("lib-extra")];
  await link(lib, [["core", "../core.git", core]]);
  await link(thread.repo, [
    ["lib", `git@127.0.0.1:${owner}/lib`, lib],
    ["extra", `${world.github.url}/${owner}/lib-extra`, extra],
  ]);
  world.grant(fullName, { submodules: ["Lib", "core"] });
  return thread;
}

test("the host fetches granted submodules with a token that only reads, and no other", async () => {
  const minted = [];
  const stop = world.github.observe(({ route, body }) => route?.endsWith("/access_tokens") && minted.push(body));
  const look = bash("cat lib/name lib/core/name > seen; ls /kody/submodules >> seen");
  const thread = await shopWithSubmodules({ turns: [look, done] });
  const { core, text } = await thread.run();
  stop();
  expect(core.status).toBe("succeeded");
  expect(text).toMatch(/could not be fetched.*: `extra`\./);
  expect(await thread.repo.read("seen", "1-totals-are-wrong")).toBe("libcorecore\nlib\n");
  expect(minted.filter(({ repositories }) => repositories)).toEqual(
    ["lib", "core"].map((name) => ({ repositories: [name], permissions: { contents: "read" } })),
  );
});

test.each([
  [true, /lib` is granted.*App is not installed on it/],
  [false, /lib` is private and this repository is public/],
])("a grant that cannot hold is refused before the model is paid (private: %s)", async (isPrivate, refusal) => {
  const thread = await shopWithSubmodules({ turns: [write("a"), done], isPrivate });
  if (isPrivate) world.github.installation(thread.repo.owner).removeRepo(`${thread.repo.owner}/lib`);
  await thread.run();
  expect([await thread.nextReply(), thread.modelRequests]).toEqual([expect.stringMatching(refusal), []]);
});

test.each([
  ["https://GitHub.com/Acme/lib.git", "acme/lib"],
  ["git@github.com:acme/lib.js", "acme/lib.js"],
  ["ssh://git@github.com:22/acme/lib/", "acme/lib"],
  ["git://github.com/acme/lib.git", "acme/lib"],
  ["https://github.com.example.test/acme/lib", undefined],
  ["https://github.com@example.test/acme/lib", undefined],
  ["https://github.com/acme/lib/../other", undefined],
])("the address %s is that of %s", (url, name) => expect(repositoryAt(url, "https://github.com")).toBe(name));
