import { createSocket } from "node:dgram";
import { once } from "node:events";
import { AUTHORITATIVE_ANSWER, decode, encode, RECURSION_AVAILABLE } from "dns-packet";
import { NAME_SERVER } from "../protocol.ts";

const NO_SUCH_NAME = 3;

/**
 * The sandbox's name server. With it, programs need no proxy settings, which tests would take for their own.
 * Gives false where the sandbox may not listen on a port below 1024.
 */
export async function serveNames(addressOf: (name: string) => Promise<string | undefined>): Promise<boolean> {
  const server = createSocket("udp4");
  const answer = async (query: Buffer) => {
    const { id, questions = [] } = decode(query);
    const [{ name = "", type = "" } = {}] = questions;
    const address = /^[\w.-]+$/.test(name) && !name.endsWith(".arpa") && (await addressOf(name.toLowerCase()));
    return encode({
      type: "response",
      id,
      flags: AUTHORITATIVE_ANSWER | RECURSION_AVAILABLE | (address ? 0 : NO_SUCH_NAME),
      questions,
      answers: address && type === "A" ? [{ type, name, ttl: 3600, data: address }] : [],
    });
  };
  server.on("message", (query, from) =>
    answer(query).then(
      (reply) => server.send(reply, from.port, from.address),
      () => {}, // No query, or the proxy has closed.
    ),
  );
  const listening = once(server, "listening");
  server.on("error", () => {}).bind(53, NAME_SERVER);
  return listening.then(
    () => true,
    () => false,
  );
}
