import { once } from "node:events";
import { createServer } from "node:http";
import { getGlobalDispatcher, setGlobalDispatcher } from "undici";
import { expect, onTestFinished, test, vi } from "vitest";
import { followProxy } from "../../src/cli/proxy.ts";

async function serve(host, words) {
  const server = createServer((request, response) => response.end(request.headers["proxy-authorization"] ?? words));
  await once(server.listen(0, host), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return `${host}:${server.address().port}`;
}

async function follow(environment) {
  const dispatcher = getGlobalDispatcher();
  for (const name of ["http_proxy", "https_proxy", "no_proxy"]) vi.stubEnv(name, "").stubEnv(name.toUpperCase(), "");
  onTestFinished(() => {
    setGlobalDispatcher(dispatcher);
    vi.unstubAllEnvs();
  });
  await followProxy(environment);
}

test("fetch goes through the proxy, with its login, except to this machine and to NO_PROXY", async () => {
  const [proxy, ...hosts] = await Promise.all([1, 1, 2, 3].map((last) => serve(`127.0.0.${last}`, "direct")));
  await follow({ http_proxy: ` me:pw@${proxy} `, NO_PROXY: "example.test, 127.0.0.3" });
  const answers = await Promise.all(hosts.map((host) => fetch(`http://${host}`).then((it) => it.text())));
  expect(answers).toEqual(["direct", `Basic ${btoa("me:pw")}`, "direct"]);
});

test("HTTPS_PROXY is asked for a tunnel, and leaves plain HTTP alone", async () => {
  const asked = [];
  const proxy = createServer().on("connect", (request, socket) => {
    asked.push(request.url);
    socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const host = await serve("127.0.0.2", "direct");
  await follow({ HTTPS_PROXY: `http://127.0.0.1:${proxy.address().port}` });
  await expect(fetch(`https://${host}`)).rejects.toThrow();
  expect([asked, await (await fetch(`http://${host}`)).text()]).toEqual([[host], "direct"]);
});

test("a proxy that is no web address is refused by name", async () => {
  await expect(follow({ HTTPS_PROXY: "socks5://127.0.0.1:1" })).rejects.toThrow("HTTPS_PROXY must be");
});
