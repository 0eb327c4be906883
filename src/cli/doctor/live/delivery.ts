import { createHash } from "node:crypto";
import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import { removeFolder } from "../../../git/folders.ts";
import { createMirrors } from "../../../git/index.ts";
import { download, saveObject, upload } from "../../../git/lfs/transfer.ts";
import { branchTip } from "../../../github/lookups.ts";
import { enqueue } from "../../../github/merging/queue.ts";
import { createCommit, createTree, objectOf } from "../../../github/signing.ts";
import { note, ok } from "../../../server/health/finding.ts";
import { type Assumption, confirm } from "./assumptions.ts";
import type { Scratch } from "./scratch.ts";

/** What Kody takes to be true of signatures, merge queues, Git LFS and tokens for submodules. */

async function inFolder<T>(use: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "kody-doctor-"));
  return use(folder).finally(() => removeFolder(folder));
}

/** The way of a large or binary change, here in a merge: through a staging ref and the API, and onto its branch with git. */
async function pushSignedMerge(scratch: Scratch, dataDir: string) {
  const { api } = scratch;
  const branch = scratch.branchName("signed");
  const parents = [await scratch.commit(branch, { "a.txt": "a\n" }), (await branchTip(api, scratch.base)) ?? ""];
  const [tip = ""] = parents;
  const mirror = createMirrors({ dataDir, environment: process.env }).open(api.repo.id, api.remote);
  await mirror.ensure(tip);
  const store = await mirror.openStore("doctor");
  const [base, tree] = [await store.treeOf(tip), await store.writeFiles(tip, { "folder/b.txt": scratch.id })];
  const commit = { tree, parents, message: scratch.title };
  const author = await api.commitAuthor();
  const unstage = await store.stage(await store.commit({ ...commit, author, date: new Date().toISOString() }));
  try {
    const built = await createTree(api, base, await store.treeEdits(base, tree, { recursive: false }));
    confirm(built === tree, "GitHub built another tree from the staged objects.");
    const made = await createCommit(api, commit);
    confirm(made.verification.verified, `GitHub marks it as ${made.verification.reason}.`);
    const object = objectOf(made);
    confirm(object, "Its payload and signature do not add up to its id.");
    confirm(object.includes(`<${author.email}>`), `Its author is not ${author.email}, who signs off.`);
    await store.push({ branch, commit: await store.writeCommit(object), expected: tip });
    return made.committer.email;
  } finally {
    await unstage();
  }
}

export const deliveryAssumptions: Assumption[] = [
  {
    claim: "GitHub signs the App's merge of staged files, and git can push it",
    ifNot: "Kody's commits are unsigned, and it refuses to work where signatures are required.",
    test: async (scratch) => ok(`committed by ${await inFolder((folder) => pushSignedMerge(scratch, folder))}`),
  },
  {
    claim: "The App's permissions are enough to ask for a place in a merge queue",
    ifNot: "`merge` fails on a branch with a merge queue.",
    async test(scratch) {
      const { node_id, head } = await scratch.pull();
      // A missing permission is thrown. The checks' base has no queue, and no App may give it one.
      const refusal = await enqueue(scratch.api, node_id, head.sha);
      return refusal ? ok(`refused only with: ${refusal}`) : note("a ruleset gives the checks' own branch a queue");
    },
  },
  {
    claim: "Git LFS takes a file from the App, and gives it back",
    ifNot: "Files in Git LFS stay pointers, and a change to one is not pushed.",
    test: ({ api }) =>
      inFolder(async (folder) => {
        // GitHub deletes no object from LFS, so every run sends the same few bytes.
        const contents = Buffer.from("kody doctor\n");
        const object = { oid: createHash("sha256").update(contents).digest("hex"), size: contents.length };
        await saveObject(folder, object, [contents]);
        for (const transfer of [upload, download]) {
          const [refusal] = (await transfer(api.remote, folder, [object])).values();
          if (refusal && /disabled|quota|budget/i.test(refusal)) return note(refusal);
          confirm(!refusal, refusal ?? "");
        }
        return ok("both");
      }),
  },
  {
    claim: "One repository, by its name, gets a token that only reads",
    ifNot: "Private submodules cannot be fetched, or are fetched with more rights than that needs.",
    async test({ app, api }) {
      const reader = app.forName(api.repo, { contents: "read" });
      await reader.get("", z.object({ id: z.number() }));
      confirm(await reader.may("contents=read"), "It cannot read contents.");
      confirm(!(await reader.may("contents=write")), "It can write.");
      return ok("contents: read");
    },
  },
];
