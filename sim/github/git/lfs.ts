import { createHash, randomBytes } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { z } from "zod";
import type { Hub } from "../hub.ts";
import { fullName, type Repo } from "../model.ts";
import { found, Refusal, Reply } from "../reply.ts";
import { commitsBetween } from "./history.ts";
import { branches } from "./storage.ts";
import { changes, entryAt } from "./trees.ts";

const mediaType = "application/vnd.git-lfs+json";

const objectSchema = z.object({ oid: z.string().regex(/^[0-9a-f]{64}$/), size: z.int().min(0) });
const batchSchema = z.object({ operation: z.enum(["download", "upload"]), objects: z.array(objectSchema) });

interface Request {
  /** What follows `info/lfs/`. */
  path: string;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

/** As on GitHub's storage, a transfer takes the batch's own header and refuses any other login. */
const ticket = randomBytes(12).toString("hex");

/** `admit` gives the repository if the request's login may read it, or write to it. */
export function serveLfs(hub: Hub, repo: Repo | undefined, request: Request, admit: (writes: boolean) => Repo): Reply {
  const { path, headers, body } = request;
  const [, kind, oid = ""] = /^(download|upload|verify)\/(\w+)$/.exec(path) ?? [];
  const isJson = headers.accept?.startsWith(mediaType) && headers["content-type"]?.startsWith(mediaType);
  if (!isJson && kind !== "download" && kind !== "upload") throw new Refusal(406, "Not Acceptable");
  if (!kind) {
    const batch = batchSchema.parse(JSON.parse(String(found(path === "objects/batch" && body))));
    return answerBatch(hub, admit(batch.operation === "upload"), batch);
  }
  if (headers["x-ticket"] !== ticket || headers.authorization) throw new Refusal(403, "Request has a bad signature");
  const { lfs } = found(repo);
  if (kind === "download") return new Reply(200, found(lfs.get(oid)?.isVerified && lfs.get(oid)).contents);
  if (kind === "verify") found(lfs.get(oid)).isVerified = true;
  else if (createHash("sha256").update(body).digest("hex") === oid) lfs.set(oid, { contents: body, isVerified: false });
  else throw new Refusal(400, "The contents do not match the oid");
  return new Reply(200, "");
}

function answerBatch(hub: Hub, repo: Repo, { operation, objects }: z.infer<typeof batchSchema>): Reply {
  if (objects.length > 100) throw new Refusal(413, "More than 100 objects specified.");
  const answers = objects.map((object) => {
    const action = (kind: string) => ({
      [kind]: {
        href: `${hub.url}/${fullName(repo)}.git/info/lfs/${kind}/${object.oid}`,
        header: { "X-Ticket": ticket },
      },
    });
    const isThere = repo.lfs.get(object.oid)?.isVerified;
    if (operation === "upload")
      return isThere ? object : { ...object, actions: { ...action("upload"), ...action("verify") } };
    const error = { code: 404, message: "Object does not exist on the server" };
    return { ...object, ...(isThere ? { actions: action("download") } : { error }) };
  });
  return new Reply(200, JSON.stringify({ objects: answers }), { "content-type": mediaType });
}

/** An object that a push brings a pointer to, and that was not uploaded first. */
export function unknownLfsObject(repo: Repo, sha: string): string | undefined {
  const { objects } = repo;
  const attributes = entryAt(objects, sha, ".gitattributes");
  if (!attributes || !objects.read(attributes.sha).data.includes("filter=lfs")) return undefined;
  const tips = branches(repo).map(([, tip]) => tip);
  const oids = commitsBetween(objects, tips, sha).flatMap(({ sha, tree, parents: [parent] }) =>
    changes(objects, parent && objects.commit(parent).tree, tree).flatMap(({ path }) => {
      const entry = entryAt(objects, sha, path);
      const text = entry?.mode.startsWith("100") ? objects.read(entry.sha).data.toString("latin1", 0, 200) : "";
      return /^version https:\/\/git-lfs\S+\noid sha256:(\w+)/.exec(text)?.[1] ?? [];
    }),
  );
  return oids.find((oid) => !repo.lfs.get(oid)?.isVerified);
}
