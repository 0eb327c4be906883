import { Readable } from "node:stream";
import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import { z } from "zod";
import { Collector } from "../collector.ts";
import type { Answer, Question } from "../network/registry-client.ts";
import { type Ask, below, type Mirror } from "./manager.ts";

/** The largest indexes of one package have some 100 MB. */
const MAX_INDEX_BYTES = 256 * 2 ** 20;

/** Asks for an index whole, and reads it if there is one. */
async function readIndex(url: URL, { headers, signal }: Question, ask: Ask) {
  const wanted = { accept: headers.accept ?? "*/*", "user-agent": headers["user-agent"] ?? "kody" };
  const answer = await ask(url, { method: "GET", headers: { ...wanted, "accept-encoding": "gzip" }, signal });
  if (answer.status !== 200) return { answer };
  const body = new Collector(MAX_INDEX_BYTES);
  for await (const chunk of answer.body) if (!body.add(chunk)) throw new Error("its index is too large");
  const isPacked = answer.headers["content-encoding"] === "gzip";
  const bytes = isPacked ? await promisify(gunzip)(body.bytes, { maxOutputLength: MAX_INDEX_BYTES }) : body.bytes;
  return { answer, text: bytes.toString() };
}

function withText(answer: Answer, text: string): Answer {
  const kept = Object.entries(answer.headers).filter(([name]) => /^(content-type|cache-control|date)$/.test(name));
  return { ...answer, headers: Object.fromEntries(kept), body: Readable.from([Buffer.from(text)]) };
}

const versionSchema = z.object({ name: z.string(), version: z.string(), dist: z.object({ tarball: z.string() }) });
type Version = z.infer<typeof versionSchema>;

/** The versions in a package's index, or the one of a version's own page: the very objects, so that they can be changed. */
function versionsIn(index: unknown): Version[] {
  const listed = z.object({ versions: z.record(z.string(), z.unknown()) }).safeParse(index).data?.versions;
  const entries = listed ? Object.values(listed) : [index];
  return entries.filter((entry): entry is Version => versionSchema.safeParse(entry).success);
}

const tarballPath = ({ name, version }: Version) => `${name}/-/${name.replace(/^@.*\//, "")}-${version}.tgz`;

/** `aliases` are other names of the public registry, whose answers name the main one. */
export function npmMirror(mirror: string, main: string, aliases: string[]): Mirror {
  return {
    standsFor: [main, ...aliases],
    async answer(url, question, ask) {
      const path = url.pathname.slice(1);
      const address = new URL(below(mirror, path + url.search));
      if (path.startsWith("-/") || question.method === "POST") return ask(address, question);
      const [, name] = /^(.+)\/-\/.+\.tgz$/.exec(path) ?? [];
      if (!name) {
        const { answer, text } = await readIndex(address, question, ask);
        if (text === undefined) return answer;
        const index: unknown = JSON.parse(text);
        for (const version of versionsIn(index)) version.dist.tarball = below(main, tarballPath(version));
        return withText(answer, JSON.stringify(index));
      }

      const usual = await ask(address, question);
      if (usual.status !== 404) return usual;
      // This mirror keeps its files elsewhere, and its index says where.
      const { text = "{}" } = await readIndex(new URL(below(mirror, name.replace("/", "%2f"))), question, ask);
      const listed = versionsIn(JSON.parse(text)).find((version) => tarballPath(version) === decodeURIComponent(path));
      return listed ? ask(new URL(listed.dist.tarball), question) : usual;
    },
  };
}

/** A link in an index page, in its HTML or its JSON form. */
const FILE_LINK = /(\bhref=["']|"url"\s*:\s*")([^"'#]+)/g;
const DISTRIBUTION = /\.(whl|tar\.\w+|tgz|zip|egg)$/;
/** The public index keeps each file under its hash, and most mirrors keep that path. */
const HASHED_PATH = /\/([\da-f]{2}\/[\da-f]{2}\/[\da-f]{60}\/[^/]+)$/;

const linkOf = (written: string, page: URL) => new URL(written.replaceAll("\\/", "/").replaceAll("&amp;", "&"), page);
const fileOf = ({ pathname }: URL) => decodeURIComponent(pathname.slice(pathname.lastIndexOf("/") + 1));

function projectOf(file: string): string {
  const [, name = ""] = (/\.(whl|egg)$/.test(file) ? /^([^-]+)/ : /^(.+?)-v?\d[^-]*(-\d+)?\.\w/).exec(file) ?? [];
  return name.replace(/[-_.]+/g, "-").toLowerCase();
}

/** Where a mirror drops the hash, this gives the address by name that the public index documents, and redirects. */
function publicPath(link: URL): string {
  const file = fileOf(link);
  const [kind, project] = [file.endsWith(".whl") ? file.split("-").at(-3) : "source", projectOf(file)];
  return `packages/${HASHED_PATH.exec(link.pathname)?.[1] ?? `${kind}/${project[0]}/${project}/${file}`}`;
}

/** `index` is the public index, and `files` the origin that its files are on. */
export function pythonMirror(mirror: string, index: string, files: string): Mirror {
  const pageOf = (project: string) => new URL(below(mirror, project && `${project}/`));
  return {
    standsFor: [index, files],
    async answer(url, question, ask) {
      if (url.hostname !== new URL(files).hostname) {
        const [, api, project = ""] = /^\/([^/]*)\/?(.*?)\/?$/.exec(url.pathname) ?? [];
        // Beside the index lies the JSON API, which Poetry uses if it is there.
        if (`/${api}` !== new URL(index).pathname.replace(/\/$/, "")) {
          return ask(new URL(`..${url.pathname}`, below(mirror, "")), question);
        }
        const { answer, text } = await readIndex(pageOf(project), question, ask);
        if (text === undefined) return answer;
        const page = text.replace(FILE_LINK, (whole, before, written) => {
          const link = linkOf(written, answer.url);
          return DISTRIBUTION.test(link.pathname) ? before + below(files, publicPath(link)) : whole;
        });
        return withText(answer, page);
      }

      const [, file = "", suffix = ""] = /^(.*?)(\.metadata)?$/.exec(fileOf(url)) ?? [];
      const html = { ...question, headers: { ...question.headers, accept: "text/html" } };
      const { answer, text } = await readIndex(pageOf(projectOf(file)), html, ask);
      if (text === undefined) return answer;
      const links = [...text.matchAll(FILE_LINK)].map(([, , written = ""]) => linkOf(written, answer.url));
      const link = links.find((each) => fileOf(each) === file);
      if (!link) return { ...withText(answer, `The mirror does not have ${file}.\n`), status: 404 };
      link.pathname += suffix;
      return ask(link, question);
    },
  };
}
