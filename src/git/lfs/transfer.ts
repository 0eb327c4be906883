import { createHash } from "node:crypto";
import { chmod, mkdir, open, readFile, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { KodyError, toFailure } from "../../errors.ts";
import { uniqueName } from "../folders.ts";
import type { Remote } from "../types.ts";
import type { LfsObject } from "./pointers.ts";

/** The batch API of Git LFS, with its basic transfer. The token goes to the repository's own address, and no further. */

const MEDIA_TYPE = "application/vnd.git-lfs+json";
/** What git-lfs itself asks for at once, and transfers at once. */
const BATCH_SIZE = 100;
const TRANSFERS_AT_ONCE = 8;
const REQUEST_TIMEOUT_MS = 30_000;
const TRANSFER_TIMEOUT_MS = 30 * 60_000;

const actionSchema = z.object({
  href: z.url({ protocol: /^https?$/ }),
  header: z.record(z.string(), z.string()).optional(),
});
const answerSchema = z.object({
  oid: z.string(),
  actions: z.object({ download: actionSchema, upload: actionSchema, verify: actionSchema }).partial().optional(),
  error: z.object({ message: z.string() }).optional(),
});

type Actions = NonNullable<z.infer<typeof answerSchema>["actions"]>;

/** The server said no, and would again: LFS is off, the quota is used up, or it lacks the object. */
class Refused extends Error {}

/** Saves objects in `folder` under their oids. Gives the server's reason for each that it would not give. */
export function download(remote: Remote, folder: string, objects: LfsObject[]): Promise<Map<string, string>> {
  return transferAll(remote, "download", objects, async ({ oid, size }, actions) => {
    if (!actions.download) throw new Refused("The server does not have it.");
    const { body } = await send(actions.download, { method: "GET" }, TRANSFER_TIMEOUT_MS);
    await saveObject(folder, { oid, size }, body ?? []);
  });
}

/** Gives the server's reason for each object that it would not take. One that it has is not sent again. */
export function upload(remote: Remote, folder: string, objects: LfsObject[]): Promise<Map<string, string>> {
  return transferAll(remote, "upload", objects, async (object, actions) => {
    if (!actions.upload) return;
    const [body, headers] = [await readFile(join(folder, object.oid)), { "content-type": "application/octet-stream" }];
    await (await send(actions.upload, { method: "PUT", body, headers }, TRANSFER_TIMEOUT_MS)).arrayBuffer();
    if (actions.verify) await (await post(actions.verify, object)).arrayBuffer();
  });
}

/** An object gets its name only once it is whole and right, so that processes can share the folder. */
export async function saveObject(
  folder: string,
  { oid, size }: LfsObject,
  chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
): Promise<void> {
  await mkdir(folder, { recursive: true });
  const draft = join(folder, `tmp_${uniqueName()}`);
  const [file, hash] = [await open(draft, "w"), createHash("sha256")];
  try {
    let bytes = 0;
    for await (const chunk of chunks) {
      bytes += chunk.length;
      if (bytes > size) break;
      hash.update(chunk);
      await file.writeFile(chunk);
    }
    if (bytes !== size || hash.digest("hex") !== oid) throw new Refused("Its contents do not match its pointer.");
    // Sandboxes read these as another user, whatever the umask.
    await Promise.all([file.sync(), file.chmod(0o644), chmod(folder, 0o755)]);
    await rename(draft, join(folder, oid));
  } finally {
    await Promise.all([file.close(), rm(draft, { force: true })]);
  }
}

async function transferAll(
  remote: Remote,
  operation: "download" | "upload",
  objects: LfsObject[],
  transfer: (object: LfsObject, actions: Actions) => Promise<void>,
): Promise<Map<string, string>> {
  const refusals = new Map<string, string>();
  const noting = (refused: LfsObject[]) => (error: unknown) => {
    if (!(error instanceof Refused)) throw toLfsFailure(error);
    for (const { oid } of refused) refusals.set(oid, error.message);
  };
  for (let at = 0; at < objects.length; at += BATCH_SIZE) {
    const batch = objects.slice(at, at + BATCH_SIZE);
    const answers = await askBatch(remote, operation, batch).catch(noting(batch));
    if (!answers) continue;
    const transferOne = async (object: LfsObject) => {
      const answer = answers.find(({ oid }) => oid === object.oid);
      if (!answer || answer.error) throw new Refused(answer?.error?.message ?? "The server left it out of its answer.");
      await transfer(object, answer.actions ?? {});
    };
    // The workers share one iterator, so each object is taken once.
    const pending = batch.values();
    const work = async () => {
      for (const object of pending) await transferOne(object).catch(noting([object]));
    };
    await Promise.all(Array.from({ length: TRANSFERS_AT_ONCE }, work));
  }
  return refusals;
}

async function askBatch(remote: Remote, operation: string, objects: LfsObject[]) {
  const ask = async (renew: boolean) => {
    const authorization = `Basic ${btoa(`x-access-token:${await remote.token({ renew })}`)}`;
    const endpoint = { href: `${remote.url}/info/lfs/objects/batch`, header: { authorization } };
    return post(endpoint, { operation, transfers: ["basic"], objects });
  };
  // A token can have been revoked, or be older than a permission.
  const response = await ask(false).catch((error) => (error instanceof Refused ? ask(true) : Promise.reject(error)));
  return z.object({ objects: z.array(answerSchema) }).parse(await response.json()).objects;
}

function post(action: z.infer<typeof actionSchema>, body: object): Promise<Response> {
  const headers = { accept: MEDIA_TYPE, "content-type": MEDIA_TYPE };
  return send(action, { method: "POST", body: JSON.stringify(body), headers }, REQUEST_TIMEOUT_MS);
}

async function send({ href, header = {} }: z.infer<typeof actionSchema>, init: RequestInit, timeoutMs: number) {
  const headers = new Headers(init.headers);
  for (const [name, value] of Object.entries(header)) headers.set(name, value);
  const response = await fetch(href, { ...init, headers, signal: AbortSignal.timeout(timeoutMs) });
  if (response.ok) return response;
  const said = z.object({ message: z.string() }).safeParse(await response.json().catch(() => {})).data?.message;
  const reason = said?.slice(0, 300) ?? `The server answered ${response.status}.`;
  // 507 and 509 are the protocol's own codes for a used-up quota of storage and of bandwidth.
  const mayPass = response.status === 429 || (response.status >= 500 && ![501, 507, 509].includes(response.status));
  throw mayPass ? new Error(reason) : new Refused(reason);
}

function toLfsFailure(error: unknown): KodyError {
  const failure = toFailure(error);
  if (failure.code !== "internal") return failure;
  return new KodyError("git", `A transfer with Git LFS failed: ${failure.message}`, { retryable: true, cause: error });
}
