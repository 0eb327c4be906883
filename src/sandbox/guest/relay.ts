import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { PROXY_PORT, PROXY_SOCKET } from "../protocol.ts";

/** The sandbox has no network but its own loopback. These listeners on it lead to the run's proxy. */
export class Relay {
  readonly #forwarded = new Set<string>();

  offerProxy(): Promise<unknown> {
    return listen("127.0.0.1", PROXY_PORT, join);
  }

  /** Programs never use a proxy for loopback, so a registry on the host's loopback appears on the same port here. */
  forward(authorities: string[]): void {
    for (const authority of authorities.filter((each) => !this.#forwarded.has(each))) {
      this.#forwarded.add(authority);
      listenFor(authority);
    }
  }
}

function listenFor(authority: string): void {
  const [, name = "", port] = /^\[?(.*?)\]?:(\d+)$/.exec(authority) ?? [];
  const tunnel = (client: Socket, proxy: Socket) => {
    proxy.write(`CONNECT ${authority} HTTP/1.1\r\nHost: ${authority}\r\n\r\n`);
    proxy.once("data", (answer: Buffer) => {
      if (!answer.includes("HTTP/1.1 200")) return client.destroy(new Error("refused"));
      client.write(answer.subarray(answer.indexOf("\r\n\r\n") + 4));
      join(client, proxy);
    });
  };
  // A port below 1024 cannot be had. Its host is then reached only by a program that is told to use the proxy.
  listen(name === "localhost" ? "127.0.0.1" : name, Number(port), tunnel).catch(() => {});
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
