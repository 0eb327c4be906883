import { z } from "zod";
import type { RepoApi } from "../repo-api.ts";
import { issueSchema, textSchema, type User, userSchema } from "../schemas.ts";

const DOWNLOAD_TIMEOUT_MS = 30_000;
const MOST_REDIRECTS = 3;
const GITHUB_COM = "https://github.com";
/** Where github.com keeps what people attach, and its proxy for images on other sites. */
const imageHosts =
  /^https:\/\/((private-user-images|user-images|camo|raw)\.githubusercontent\.com|github-production-user-asset-6210df\.s3\.amazonaws\.com)$/;

const uuid = /[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}/i;
const embedded =
  /!\[[^\]\n]{0,1000}\]\(\s{0,9}<?(https?:\/\/[^\s)>]{1,2000})|<img\s[^>]{0,1000}?\bsrc\s{0,9}=\s{0,9}["']?(https?:\/\/[^\s"'>]{1,2000})/gi;
/** An attachment also shows through a reference, and a video as its bare address. */
const attached = new RegExp(`https?://[\\w.:-]{1,200}/user-attachments/assets/${uuid.source}`, "gi");

const postSchema = z.object({ user: userSchema, body: textSchema, body_html: textSchema });

export interface Attachment {
  author: User;
  /** Where its bytes are. A signed address works for five minutes. Undefined if the post shows it as no image. */
  source: string | undefined;
}

/** The addresses of the images in a text. Attachments come first, since those from other sites are mostly badges. */
export function imageLinks(text: string): string[] {
  const links = [...text.matchAll(embedded)].map((match) => match[1] ?? match[2] ?? "");
  const all = new Set([...(text.match(attached) ?? []), ...links]);
  return [...all].sort((a, b) => Number(uuid.test(b)) - Number(uuid.test(a)));
}

/** These issues and pull requests, with all their comments and reviews. */
export async function postsOf(api: RepoApi, numbers: number[]) {
  const threads = numbers.map(async (number) => {
    const issue = await api.find(`issues/${number}`, issueSchema.extend(postSchema.shape));
    if (!issue) return [];
    const ofPull = issue.pull_request ? [`pulls/${number}/reviews`, `pulls/${number}/comments`] : [];
    const lists = [`issues/${number}/comments`, ...ofPull].map((path) => api.list(path, z.array(postSchema)));
    return [issue, ...(await Promise.all(lists)).flat()];
  });
  return (await Promise.all(threads)).flat();
}

/** Finds the post that has each link. An attachment's own address refuses an App, but the post's HTML has a signed one. */
export async function findAttachments(github: RepoApi, numbers: number[], links: string[]) {
  const posts = await postsOf(github.withHtml(), numbers);
  const found = new Map<string, Attachment>();
  for (const link of links) {
    const quoting = posts.filter(({ body }) => body.includes(link));
    const each = quoting.map(({ user, body_html }) => ({ author: user, source: sourceIn(body_html, link) }));
    const first = each.find(({ source }) => source) ?? (link.match(attached) ? each[0] : undefined);
    if (first) found.set(link, first);
  }
  return found;
}

/** By uuid or by address, never by order: the HTML may show fewer images than the text names. */
function sourceIn(html: string, link: string): string | undefined {
  const id = uuid.exec(link)?.[0].toLowerCase();
  for (const [tag] of html.matchAll(/<img\s[^>]*>/g)) {
    const attribute = (name: string) => new RegExp(`\\s${name}="([^"]*)"`).exec(tag)?.[1]?.replaceAll("&amp;", "&");
    const [source = "", original] = [attribute("src"), attribute("data-canonical-src")];
    if (!URL.canParse(source)) continue;
    if ([source, original].some((address) => address === link.replaceAll("&amp;", "&"))) return source;
    // Anyone can give a file in a repository of their own that name.
    const isUpload = !original && !/^https?:\/\/raw\.|\/(raw|blob)\//i.test(source);
    if (id && isUpload && new URL(source).pathname.toLowerCase().includes(id)) return source;
  }
  return undefined;
}

/** The first `maxBytes` or a few more, from GitHub's own hosts only, and with no token. A failure's words follow "it". */
export async function download(serverUrl: string, source: string, maxBytes: number, stop: AbortSignal) {
  const signal = AbortSignal.any([stop, AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS)]);
  let url = new URL(source);
  for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
    if (!isGitHubs(url, new URL(serverUrl))) return "is not kept by GitHub";
    const response = await fetch(url, { redirect: "manual", signal });
    if (response.ok) return readUpTo(response, maxBytes);
    await response.body?.cancel();
    const location = response.headers.get("location");
    if (!location) return `could not be downloaded (HTTP ${response.status})`;
    url = new URL(location, url);
  }
  return "is redirected too often";
}

function isGitHubs(url: URL, server: URL): boolean {
  if (url.origin === server.origin) return true;
  if (server.origin === GITHUB_COM) return imageHosts.test(url.origin);
  // Enterprise Server with subdomain isolation.
  return url.origin === `${server.protocol}//media.${server.host}`;
}

async function readUpTo({ body }: Response, maxBytes: number): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let length = 0;
  for await (const chunk of body ?? []) {
    chunks.push(chunk);
    length += chunk.length;
    if (length > maxBytes) break;
  }
  return Buffer.concat(chunks);
}
