import { unescape as decodeLeniently } from "node:querystring";
import type { RegistryLogin } from "../../config/server-config.ts";

/** Where registries answer with the account, or with a token for it, and not with a package. */
const ACCOUNT_PATH =
  /\/-\/(npm|user|whoami|org|team|v1\/(login|done))\b|\/api\/npm\/([^/]+\/)?auth(\/|$)|\/(api\/security|access\/api|service\/rest)\//i;

export interface Credential {
  /** The value of the `Authorization` header. */
  header: string;
  /** Each form in which an answer could give it away. */
  secrets: string[];
}

/** The login for a download: that of the longest address which has the same origin, and a path that holds this one. */
export function credentialFor(url: URL, logins: Record<string, RegistryLogin>): Credential | undefined {
  const path = decodeLeniently(url.pathname);
  // A server may take these for a way up and out of the registry's path.
  if (/[/\\]\.{1,2}([/\\;]|$)|\/\/|[;%\\]/.test(path) || ACCOUNT_PATH.test(path)) return undefined;
  const [, login] =
    Object.entries(logins)
      .sort(([a], [b]) => b.length - a.length)
      .find(([address]) => {
        const { origin, pathname } = new URL(address);
        return origin === url.origin && `${path}/`.startsWith(decodeLeniently(pathname).replace(/\/?$/, "/"));
      }) ?? [];
  if (!login) return undefined;
  const inBase64 = (text: string) => Buffer.from(text).toString("base64");
  if (login.token) return { header: `Bearer ${login.token}`, secrets: [login.token, inBase64(login.token)] };
  if (!login.password) return undefined;
  const pair = inBase64(`${login.username}:${login.password}`);
  return { header: `Basic ${pair}`, secrets: [login.password, inBase64(login.password), pair] };
}

/** A shorter one turns up in packages by chance. */
const SHORTEST_SECRET = 12;

export function givesAway(content: Buffer | string, { secrets }: Credential): boolean {
  return secrets.some((secret) => secret.length >= SHORTEST_SECRET && content.includes(secret));
}

/** Passes a body on, and fails before the first byte of a secret in it. */
export async function* withoutSecrets(body: AsyncIterable<Buffer>, credential: Credential): AsyncGenerator<Buffer> {
  const longest = Math.max(...credential.secrets.map((secret) => Buffer.byteLength(secret)));
  let held = Buffer.alloc(0);
  for await (const chunk of body) {
    const bytes = Buffer.concat([held, chunk]);
    if (givesAway(bytes, credential)) throw new Error("its answer quotes the login");
    held = bytes.subarray(-longest);
    if (bytes.length > longest) yield bytes.subarray(0, -longest);
  }
  yield held;
}
