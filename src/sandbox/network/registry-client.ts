import { once } from "node:events";
import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import { Readable } from "node:stream";
import type { ConnectionOptions } from "node:tls";
import type { RegistryLogin } from "../../config/server-config.ts";
import { Pool, type Route, request } from "./dial.ts";
import { parseWebUrl, type Target, targetOf } from "./hosts.ts";
import { credentialFor, givesAway, withoutSecrets } from "./logins.ts";

const MAX_REDIRECTS = 5;

export interface Question {
  method: string;
  headers: IncomingHttpHeaders;
  body?: Buffer;
  signal: AbortSignal;
}

export interface Answer {
  /** Where it came from, after any redirects. */
  url: URL;
  status: number;
  headers: IncomingHttpHeaders;
  body: Readable;
}

interface Options {
  /** Rejects for a host that the run may not reach. */
  routeTo(target: Target): Promise<Route>;
  tlsFor(target: Target): Promise<ConnectionOptions>;
  logins(): Record<string, RegistryLogin>;
}

/** Asks registries on a sandbox's behalf, with the operator's login where one applies. */
export class RegistryClient {
  readonly #options: Options;
  readonly #pool = new Pool();

  constructor(options: Options) {
    this.#options = options;
  }

  async ask(url: URL, question: Question, mayLogIn = true): Promise<Answer> {
    const isDownload = question.method === "GET" || question.method === "HEAD";
    const credential = mayLogIn && isDownload ? credentialFor(url, this.#options.logins()) : undefined;
    // Unpacked and whole, so that it can be searched for the login.
    const { range: _, ...whole } = question.headers;
    const headers = credential
      ? { ...whole, authorization: credential.header, "accept-encoding": "identity" }
      : question.headers;
    const route = await this.#options.routeTo(targetOf(url));
    const response = await this.#send(url, route, { ...question, headers });
    const answer = { url, status: response.statusCode ?? 502, headers: response.headers, body: response };

    // An error page can quote the request, with the login for the registry or for the operator's proxy in it.
    const passesProxyLogin = url.protocol === "http:" && "upstream" in route && route.upstream.username !== "";
    if (answer.status >= 400 && (credential || passesProxyLogin)) {
      response.resume();
      return { ...answer, headers: {}, body: Readable.from([]) };
    }
    if (!credential) return answer;
    const harmless = Object.entries(response.headers).filter(
      ([name, value]) => !/^(set-cookie|accept-ranges)$|auth|token/.test(name) && !givesAway(String(value), credential),
    );
    return {
      ...answer,
      headers: Object.fromEntries(harmless),
      body: Readable.from(withoutSecrets(response, credential)),
    };
  }

  /** Follows redirects. Once one has left the first origin, no login is sent again. */
  async follow(start: URL, question: Question): Promise<Answer> {
    let [url, mayLogIn] = [start, true];
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      const answer = await this.ask(url, question, mayLogIn);
      const { location } = answer.headers;
      const next = location && answer.status >= 300 && answer.status < 400 && parseWebUrl(new URL(location, url).href);
      if (!next) return answer;
      answer.body.destroy();
      url = next;
      mayLogIn &&= url.origin === start.origin;
    }
    throw new Error("it redirects too often");
  }

  close(): void {
    this.#pool.destroy();
  }

  async #send(url: URL, route: Route, question: Question): Promise<IncomingMessage> {
    const { body, ...options } = question;
    const tls = url.protocol === "https:" ? await this.#options.tlsFor(targetOf(url)) : undefined;
    const outgoing = await request(url, route, options, { tls, pool: this.#pool });
    try {
      const [response] = (await once(outgoing.end(body), "response")) as [IncomingMessage];
      outgoing.on("error", (error) => response.destroy(error));
      return response.on("error", () => {}); // Whoever reads the body hears of it.
    } catch (error) {
      // The registry closed an idle connection just as it was taken up again.
      if (outgoing.reusedSocket && !options.signal.aborted) return this.#send(url, route, question);
      throw error;
    }
  }
}
