import { createHash } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { call } from "../../sim/model/index.ts";
import { parsePointer, pointerTo } from "../../src/git/lfs/pointers.ts";
import { useEngine } from "../support/engine.ts";
import { bash, done } from "../support/project.ts";

const world = useEngine();
const branch = "1-totals-are-wrong";

const objectOf = (text) => ({ oid: createHash("sha256").update(text).digest("hex"), size: Buffer.byteLength(text) });
const pointer = (text) => pointerTo(objectOf(text));

/** An issue in a repository whose `.bin` files are in Git LFS. `lost.bin` was never uploaded. */
async function withLfs({ files = {}, gate = "true", ...options }) {
  const stored = { "a.bin": "one\0", "my dir/b.bin": "two\0" };
  const pointers = Object.entries({ ...stored, "lost.bin": "lost" }).map(([path, text]) => [path, pointer(text)]);
  const thread = await world.issue({
    files: {
      ".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n",
      ...Object.fromEntries(pointers),
      ...files,
    },
    config: { quality: { testUnit: gate } },
    ...options,
  });
  const server = world.github.lfs(thread.repo.fullName);
  for (const text of Object.values(stored))
    server.set(objectOf(text).oid, { contents: Buffer.from(text), isVerified: true });
  const uploaded = () => [...server.values()].slice(2).map(({ contents }) => String(contents));
  return { thread, uploaded };
}

test("the agent and the gates have the contents, and new ones outlive a worker and go up only on approval", async () => {
  const edit = `git lfs pull; [ -z "$(git status --porcelain)" ] && printf more >> a.bin; mv 'my dir/b.bin' c.bin
    printf new > new.bin; : > empty.bin; printf secret > .env.bin`;
  const { thread, uploaded } = await withLfs({
    by: "outsider",
    gate: `[ -z "$(git status --porcelain)" ] && [ "$(cat a.bin c.bin new.bin | tr -d '\\0')" = onemoretwonew ]`,
    turns: [bash(edit), call("ask", { question: "Go on?" }), done],
  });
  await thread.comment("@kody implement");
  await world.idle();
  await world.restart({ wipe: true });
  await thread.comment("@kody yes");
  expect((await thread.shows("approv")).text).toMatch(/only their pointers: `lost.bin`. Object does not exist/);
  expect(uploaded()).toEqual([]);

  expect((await thread.run("@kody approve")).core.status).toBe("succeeded");
  const names = ["a.bin", "c.bin", "new.bin", "lost.bin", "empty.bin", ".env.bin"];
  expect(await Promise.all(names.map((name) => thread.repo.read(name, branch)))).toEqual([
    ...["one\0more", "two\0", "new", "lost"].map(pointer),
    ...["", undefined],
  ]);
  expect(uploaded().sort()).toEqual(["new", "one\0more"]);
});

test("a refused upload pushes nothing and can be retried, also on top of someone's push", async () => {
  const thenQuotaEnds = () => {
    const body = { message: "This repository is over its data quota." };
    world.github.faults.request({ effect: "answer", path: "objects/batch", status: 403, body, times: 2 });
    return done;
  };
  const { thread, uploaded } = await withLfs({
    files: { "lost.bin": null },
    gate: "grep -q new a.bin",
    turns: [bash("printf new > a.bin"), bash("true"), thenQuotaEnds],
  });
  await thread.run();
  expect(await thread.nextReply()).toMatch(/"a.bin" into Git LFS, so nothing was pushed.*over its data quota/);
  await thread.repo.push(branch, { "theirs.bin": pointer("two\0") });
  expect((await thread.run("@kody retry")).core.status).toBe("succeeded");
  expect([await thread.repo.read("a.bin", branch), uploaded()]).toEqual([pointer("new"), ["new"]]);
});

test("a server that `.lfsconfig` names is never asked, and what belongs there is held back", async () => {
  const files = { ".lfsconfig": `[lfs]\n\turl = ${world.github.url}/elsewhere/lfs\n` };
  const { thread, uploaded } = await withLfs({ files, turns: [bash("printf new | tee new.bin notes.md"), done] });
  expect((await thread.run()).text).toContain("`.lfsconfig` names a server other than GitHub");
  expect((await thread.pull()).body).toMatch(/Held back.*new\.bin.*uploads only to GitHub/s);
  expect([uploaded(), world.github.requests.filter(({ path }) => path.includes("elsewhere"))]).toEqual([[], []]);
});

test("only an exact pointer is one", () => {
  const slips = fc.tuple(fc.string(), fc.nat(130), fc.constantFrom("\r", " ", "x", "../"));
  const property = fc.property(slips, ([text, at, slip]) => {
    expect(parsePointer(pointer(text))).toEqual(objectOf(text));
    expect(parsePointer(pointer(text).slice(0, at) + slip + pointer(text).slice(at))).toBeUndefined();
  });
  fc.assert(property, { seed: 1 });
});
