import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { text } from "node:stream/consumers";
import { PORTS_PATH, PROXY_PORT, PROXY_SOCKET } from "../protocol.ts";
import { serveNames } from "./names.ts";

/** The sandbox has no network but its own loopback. These listeners on it lead to the run's proxy. */
export class Relay {
  readonly #forwarded = new Set<string>();
  readonly #addresses = new Map<string, Promise<string | undefined>>();
  #given = 0;

  /** Gives whether programs can also reach hosts by name, with no word of the proxy. */
  async offerProxy(): Promise<boolean> {
    await listen("127.0.0.1", PROXY_PORT, join);
    return serveNames((name) => {
      const address = this.#addresses.get(name) ?? this.#standIn(name);
      this.#addresses.set(name, address);
      return address;
    });
  }

  /** Programs never use a proxy for loopback, so a registry on the host's loopback appears on the same port here. */
  forward(authorities: string[]): void {
    for (const authority of authorities.filter((each) => !this.#forwarded.has(each))) {
      this.#forwarded.add(authority);
      const [, name = "", port] = /^\[?(.*?)\]?:(\d+)$/.exec(authority) ?? [];
      void tunnel(name === "localhost" ? "127.0.0.1" : name, Number(port), authority);
    }
  }

  /** Gives a name that the run may reach an address of its own on loopback, whose ports lead there. */
  async #standIn(name: string): Promise<string | undefined> {
    const proxy = connect(PROXY_SOCKET);
    proxy.write(`GET ${PORTS_PATH}${name} HTTP/1.0\r\n\r\n`);
    const listed = /\[([\d,]+)\]$/.exec(await text(proxy).catch(() => ""))?.[1];
    // A refusal is not kept: the name may yet turn out to be a registry's download host.
    if (!listed) return void this.#addresses.delete(name);
    const number = this.#given++;
    const address = `127.77.${Math.floor(number / 250)}.${1 + (number % 250)}`;
    await Promise.all(listed.split(",").map((port) => tunnel(address, Number(port), `${name}:${port}`)));
    return address;
  }
}

/** A port that cannot be had is left out. Its host is then reached only by a program that is told to use the proxy. */
function tunnel(address: string, port: number, authority: string): Promise<unknown> {
  return listen(address, port, (client, proxy) => {
    proxy.write(`CONNECT ${authority} HTTP/1.1\r\nHost: ${authority}\r\n\r\n`);
    proxy.once("data", (answer: Buffer) => {
      if (!answer.includes("HTTP/1.1 200")) return client.destroy(new Error("refused"));
      client.write(answer.subarray(answer.indexOf("\r\n\r\n") + 4));
      join(client, proxy);
    });
  }).catch(() => {});
}

function listen(address: string, port: number, serve: (client: Socket, proxy: Socket) => void): Promise<unknown> {
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    const proxy = connect({ path: PROXY_SOCKET, allowHalfOpen: true });
    client.on("error", () => proxy.destroy());
    proxy.on("error", () => client.destroy());
    serve(client, proxy);
  });
  return once(server.listen(port, address), "listening");
}

function join(client: Socket, proxy: Socket): void {
  client.pipe(proxy).pipe(client);
}
