// Passes webhooks on to Kody and times its answers. The simulator cannot: under load its own event loop runs late.
import { createServer, request } from "node:http";
import { buffer } from "node:stream/consumers";

const target = process.argv[2];

const server = createServer(async (incoming, reply) => {
  const body = await buffer(incoming);
  const sentAt = performance.now();
  request(target, { method: "POST", headers: incoming.headers }, (answer) => {
    process.send(performance.now() - sentAt);
    answer.pipe(reply.writeHead(answer.statusCode));
  })
    .on("error", () => reply.destroy())
    .end(body);
});
server.listen(0, "127.0.0.1", () => process.send(`http://127.0.0.1:${server.address().port}`));
process.on("disconnect", () => process.exit());
