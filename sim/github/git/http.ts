import type { IncomingHttpHeaders } from "node:http";
import { type Actor, authorize, userOf } from "../auth.ts";
import type { Hub } from "../hub.ts";
import { type Account, fullName, pullsOf, type Repo } from "../model.ts";
import { Refusal, Reply } from "../reply.ts";
import { serveLfs, unknownLfsObject } from "./lfs.ts";
import { noSha } from "./objects.ts";
import { moveRef, type Objection, objectionTo, workflowRefusal } from "./refs.ts";
import { gitOutput } from "./run.ts";
import { workflowsChanged } from "./workflows.ts";

export const gitPath = /^\/([^/]+)\/([^/]+?)(?:\.git)?\/(info\/refs|git-upload-pack|git-receive-pack|info\/lfs\/.+)$/;

const flush = "0000";
const packet = (text: string) => (Buffer.byteLength(text) + 4).toString(16).padStart(4, "0") + text;
const version2 = ["version 2", "ls-refs=unborn", "fetch=shallow filter", "object-format=sha1"];

/** Git's smart HTTP protocol. Git itself serves fetches; pushes are judged here, to refuse them in GitHub's words. */
export async function serveGit(hub: Hub, actor: Actor, url: URL, headers: IncomingHttpHeaders, body: Buffer) {
  const [, owner = "", name = "", endpoint] = gitPath.exec(url.pathname) ?? [];
  const path = endpoint?.match(/(?<=^info\/lfs\/).+/)?.[0];
  const named = hub.repo(owner, name);
  if (path) return serveLfs(hub, named, { path, headers, body }, (writes) => admit(actor, named, writes));
  const advertising = endpoint === "info/refs";
  const service = advertising ? url.searchParams.get("service") : endpoint;
  const pushing = service === "git-receive-pack";
  const repo = admit(actor, named, pushing);
  const reply = (content: string | Buffer) =>
    new Reply(200, content, { "content-type": `application/x-${service}-${advertising ? "advertisement" : "result"}` });
  const preamble = packet(`# service=${service}\n`) + flush;
  const pusher = pushing && userOf(actor);
  if (pusher)
    return reply(advertising ? preamble + advertiseRefs(repo) : await receive(hub, repo, { actor, by: pusher }, body));

  const protocol = String(headers["git-protocol"] ?? "");
  const uploadPack = (...flags: string[]) =>
    gitOutput(repo, ["upload-pack", "--stateless-rpc", ...flags, repo.directory], { input: body, protocol });
  if (!advertising) return reply(await uploadPack());
  if (protocol.includes("version=2")) return reply(version2.map((line) => packet(`${line}\n`)).join("") + flush);
  return reply(preamble + (await uploadPack("--advertise-refs")));
}

function admit(actor: Actor, repo: Repo | undefined, pushing: boolean): Repo {
  try {
    if (!repo) throw new Refusal(404, "Not Found");
    // Who may write to the parent gets as far as the push, where each ref is judged.
    if (pushing && repo.parent && !repo.private && mayPush(actor, repo.parent)) return repo;
    authorize(actor, repo, pushing ? "contents:write" : "contents:read", pushing ? "write" : "read");
    return repo;
  } catch (error) {
    const user = userOf(actor);
    if (!user) throw new Refusal(401, "Authentication required.");
    if (!repo || (error instanceof Refusal && error.reply.status === 404))
      throw new Refusal(404, "Repository not found.");
    throw new Refusal(403, `Permission to ${fullName(repo)}.git denied to ${user.login}.`);
  }
}

function mayPush(actor: Actor, repo: Repo): boolean {
  try {
    authorize(actor, repo, "contents:write", "write");
    return true;
  } catch {
    return false;
  }
}

/** A maintainer of the parent may move the branch of a pull request that allows it. An App never changes a fork's workflows. */
function overFork(actor: Actor, fork: Repo, ref: string, before: string, after: string): Objection | undefined {
  if (!fork.parent || mayPush(actor, fork)) return undefined;
  const isOpenToEdits = pullsOf(fork.parent).some(
    ({ issue, head, allowsEdits }) =>
      allowsEdits && !issue.closed && head.repo === fork && `refs/heads/${head.ref}` === ref,
  );
  if (!isOpenToEdits || after === noSha) return { reason: "permission denied" };
  const [workflow] = actor.kind === "installation" ? workflowsChanged(fork, before, after) : [];
  return workflow ? workflowRefusal(workflow) : undefined;
}

function advertiseRefs(repo: Repo): string {
  const refs = [...repo.refs].filter(([ref]) => !ref.startsWith("refs/pull/")).map(([ref, sha]) => `${sha} ${ref}`);
  const [first = `${noSha} capabilities^{}`, ...rest] = refs;
  const capabilities = "report-status delete-refs side-band-64k quiet atomic ofs-delta object-format=sha1";
  return [`${first}\0${capabilities}`, ...rest].map((line) => packet(`${line}\n`)).join("") + flush;
}

function parsePush(body: Buffer) {
  const lines: string[] = [];
  let at = 0;
  const nextLength = () => Number.parseInt(body.toString("utf8", at, at + 4), 16);
  for (let length = nextLength(); length > 4; length = nextLength()) {
    lines.push(body.toString("utf8", at + 4, at + length));
    at += length;
  }
  const commands = lines.flatMap((line) => {
    const [, before, after, ref] = /^([0-9a-f]{40}) ([0-9a-f]{40}) ([^\0\n]+)/.exec(line) ?? [];
    return before && after && ref ? { before, after, ref } : [];
  });
  const capabilities = lines.flatMap((line) => line.split("\0")[1]?.trim().split(" ") ?? []);
  return { commands, capabilities, pack: body.subarray(at + 4) };
}

async function receive(
  hub: Hub,
  repo: Repo,
  { actor, by }: { actor: Actor; by: Account },
  body: Buffer,
): Promise<string> {
  const { commands, capabilities, pack } = parsePush(body);
  // Before a large push, git sends an empty request to try its credentials.
  if (commands.length === 0) return "";
  if (pack.length > 0) await gitOutput(repo, ["unpack-objects", "-q", "--strict"], { input: pack });

  // Nothing is awaited between judging and moving, so of two racing pushes only one wins.
  const objections = commands.map(({ before, after, ref }): Objection | undefined => {
    const current = repo.refs.get(ref) ?? noSha;
    if (current !== before) return { reason: `cannot lock ref '${ref}': is at ${current} but expected ${before}` };
    const fault = by === hub.bot && hub.faults.forPush(ref, repo.id);
    if (fault) return { reason: fault.reason ?? "pre-receive hook declined", detail: fault.message };
    // People bring whole repositories here, with or without their objects in LFS.
    const oid = by === hub.bot && repo.objects.typeOf(after) === "commit" && unknownLfsObject(repo, after);
    const detail = `error: GH008: Your push referenced at least 1 unknown Git LFS object:\n${oid}`;
    if (oid) return { reason: "pre-receive hook declined", detail };
    return overFork(actor, repo, ref, before, after) ?? objectionTo(repo, actor, ref, after);
  });
  const atomicFailure = capabilities.includes("atomic") && objections.some(Boolean);
  const results = commands.map(async ({ ref, after }, index) => {
    const reason = objections[index]?.reason ?? (atomicFailure ? "atomic transaction failed" : undefined);
    if (!reason) await moveRef(hub, repo, by, ref, after);
    return packet(reason ? `ng ${ref} ${reason}\n` : `ok ${ref}\n`);
  });
  const report = [packet("unpack ok\n"), ...(await Promise.all(results)), flush];
  if (!capabilities.includes("side-band-64k")) return report.join("");
  const details = objections.flatMap((objection) => (objection?.detail ? packet(`\x02${objection.detail}\n`) : []));
  return [...details, ...report.map((line) => packet(`\x01${line}`)), flush].join("");
}
