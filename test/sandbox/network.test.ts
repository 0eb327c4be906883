import { once } from "node:events";
import { mkdtemp, readFile } from "node:fs/promises";
import { request } from "node:http";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { execa } from "execa";
import { pino } from "pino";
import { describe, expect, onTestFinished, test } from "vitest";
import { remove } from "../../src/sandbox/folders.ts";
import { readUpstream } from "../../src/sandbox/network/dial.ts";
import { isPublicAddress, matchesAny } from "../../src/sandbox/network/hosts.ts";
import { createProxy } from "../../src/sandbox/network/proxy.ts";
import { PROXY_PORT } from "../../src/sandbox/protocol.ts";
import { Registries } from "../../src/sandbox/registries/discovery.ts";
import { hostForTest, patient, put, serve } from "./support.ts";

/** A proxy with no registries, for which every name is this machine's loopback. */
async function startProxy(options, environment = {}) {
  const seen = { refused: [], reached: [], resolved: [] };
  const proxy = createProxy(
    {
      hosts: [],
      allowPublic: false,
      onRefused: (host) => seen.refused.push(host),
      onReached: (host) => seen.reached.push(host),
      resolve: async (name) => seen.resolved.push(name) && ["127.0.0.1"],
      ...options,
    },
    {
      registries: { includes: async () => false, hosts: async () => [], mirrorFor: async () => undefined },
      upstreamFor: readUpstream(environment),
    },
  );
  await once(proxy.server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(proxy.close);
  const through = { host: "127.0.0.1", port: proxy.server.address().port, agent: false };
  const plain = async (authority, method = "GET") => {
    const path = `http://${authority}/page?q`;
    const [response] = await once(request({ ...through, method, path }).end(), "response");
    return `${response.statusCode} ${await text(response)}`;
  };
  const tunnel = async (authority) => {
    const [response, socket, head] = await once(
      request({ ...through, method: "CONNECT", path: authority }).end(),
      "connect",
    );
    if (response.statusCode === 200) socket.write("GET /page?q HTTP/1.0\r\n\r\n");
    return `${response.statusCode} ${(head + (await text(socket))).split("\r\n\r\n").at(-1)}`;
  };
  return { seen, plain, tunnel };
}

describe.each(["plain", "tunnel"])("a %s request", (kind) => {
  test("reaches a listed host, though its address is private", async () => {
    const { port, requests } = await serve();
    const proxy = await startProxy({ hosts: [`*.Mirror.test:${port}`] });
    expect(await proxy[kind](`npm.mirror.test:${port}`)).toBe("200 hello");
    expect(await proxy[kind](`NPM.mirror.test.:${port}`)).toBe("200 hello");
    expect(requests[0].url).toBe("/page?q");
    expect(proxy.seen).toMatchObject({ reached: [`npm.mirror.test:${port}`], refused: [] });
  });

  test("to any other host is refused without a look-up", async () => {
    const { port, requests } = await serve();
    const proxy = await startProxy({ hosts: ["listed.test"] });
    expect(await proxy[kind](`other.test:${port}`)).toMatch(/^403 Kody's sandbox may not reach other\.test/);
    expect(await proxy[kind](`listed.test:${port}`)).toMatch(/^403/);
    expect(proxy.seen).toEqual({ refused: [`other.test:${port}`, `listed.test:${port}`], reached: [], resolved: [] });
    expect(requests).toEqual([]);
  });

  test("to loopback is refused, however it is spelled, where only public addresses are open", async () => {
    const { port, requests } = await serve();
    const open = await startProxy({ allowPublic: true });
    for (const name of ["public.test", "localhost", "127.0.0.1", "0x7f.1", "2130706433", "[::ffff:127.0.0.1]"]) {
      expect(await open[kind](`${name}:${port}`)).toMatch(/^403 .*no public address/);
    }
    const chosen = await startProxy({ publicHosts: [`public.test:${port}`] });
    expect(await chosen[kind](`public.test:${port}`)).toMatch(/^403 .*no public address/);
    expect(requests).toEqual([]);
  });

  test("to a host that hangs up or has no address fails without harm", async () => {
    const { port } = await serve((incoming) => incoming.socket.destroy());
    const resolve = async (name) => (name === "rude.test" ? ["127.0.0.1"] : []);
    const proxy = await startProxy({ hosts: [`*.test:${port}`], resolve });
    expect(await proxy[kind](`rude.test:${port}`)).toMatch(kind === "plain" ? /^502 .*ECONNRESET/ : /^200 $/);
    expect(await proxy[kind](`gone.test:${port}`)).toMatch(/^502 .*no address/);
  });

  test("goes through the operator's own proxy, unless NO_PROXY names the host", async () => {
    const origin = await serve();
    const upstream = await serve();
    upstream.server.on("connect", ({ url, headers }, client) => {
      upstream.requests.push({ url, headers });
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      client
        .on("error", () => {})
        .pipe(connect(origin.port, "127.0.0.1"))
        .pipe(client);
    });
    const environment = { https_proxy: `http://me:p%40ss@127.0.0.1:${upstream.port}`, NO_PROXY: "x, .inside.test" };
    const resolve = async (name) => (name === "outside.test" ? [] : ["127.0.0.1"]);
    const proxy = await startProxy(
      { hosts: [`git.inside.test:${origin.port}`], allowPublic: true, resolve },
      environment,
    );
    expect(await proxy[kind](`outside.test:${origin.port}`)).toBe("200 hello");
    expect(await proxy[kind](`git.inside.test:${origin.port}`)).toBe("200 hello");
    expect(await proxy[kind](`private.test:${origin.port}`)).toMatch(/^403/);
    expect(upstream.requests).toMatchObject([
      { url: expect.stringContaining("outside.test"), headers: { "proxy-authorization": `Basic ${btoa("me:p@ss")}` } },
    ]);
  });
});

test("the operator's proxy cannot quote its login back to a sandbox", async () => {
  const upstream = await serve(({ method, headers }, response) =>
    response.writeHead(method === "TRACE" ? 200 : 503).end(headers["proxy-authorization"]),
  );
  const proxy = await startProxy({ hosts: ["listed.test"] }, { http_proxy: `me:100%@127.0.0.1:${upstream.port}` });
  expect(await proxy.plain("listed.test")).toBe("503 ");
  expect(await proxy.plain("listed.test", "TRACE")).toMatch(/^403/);
  expect(upstream.requests).toMatchObject([{ headers: { "proxy-authorization": `Basic ${btoa("me:100%")}` } }]);
});

test("a registry opens the hosts that it serves files from, and not its sign-in page", async () => {
  const page = await serve((_request, response) => response.setHeader("content-type", "text/html").end("Sign in"));
  const files = await serve();
  const redirect = (location) => serve((_request, response) => response.writeHead(302, { location }).end());
  const hop = await redirect(files.url);
  const [closed, open] = [await redirect(page.url), await redirect(hop.url)];
  const root = await mkdtemp(join(tmpdir(), "kody-registries-"));
  onTestFinished(() => remove(root));
  const answer = (program, output) => put(join(root, program), `#!/bin/sh\necho '${output}'\n`, 0o755);
  await answer("go", JSON.stringify({ GOPROXY: `${closed.url},${open.url}` }));
  await answer("npm", JSON.stringify({ registry: closed.url }));
  const registries = new Registries({
    ...{ environment: { HOME: root }, path: root, etc: join(root, "etc") },
    ...{ upstreamFor: () => undefined, log: pino({ level: "silent" }) },
  });
  const reachable = [];
  for (const { port } of [closed, open, page, hop, files]) {
    reachable.push(await registries.includes({ name: "127.0.0.1", port }));
  }
  expect(reachable).toEqual([true, true, false, true, true]);
  expect(page.requests).not.toEqual([]);
});

test.each([
  ["a.test", "a.test", 443, true],
  [" https://A.test/path ", "a.test", 80, true],
  ["a.test:80", "a.test", 443, false],
  ["a.test", "b.a.test", 443, false],
  ["*.a.test", "a.test", 443, false],
  ["*.a.test", "nota.test", 443, false],
  ["[::1]:8080", "::1", 8080, true],
  ["*", "a.test", 443, false],
])("the rule %j, for %s on port %i, is %s", (rule, name, port, expected) => {
  expect(matchesAny([rule], { name, port })).toBe(expected);
});

test("only global addresses are public", () => {
  const reserved =
    "0.0.0.0 10.0.0.1 100.64.0.1 169.254.0.1 172.16.0.1 192.168.0.1 224.0.0.1 :: ::1 fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::a00:1";
  expect(reserved.split(" ").filter(isPublicAddress)).toEqual([]);
  expect(["11.0.0.1", "2600::1"].every(isPublicAddress)).toBe(true);
});

test("npm installs from the host's registry and its download host, without the host's credentials", async () => {
  let tarball: Buffer;
  const downloads = await serve((_request, response) => response.end(tarball));
  const registry = await serve(({ url }, response) => {
    const version = {
      name: "tiny",
      version: "1.0.0",
      dist: { tarball: `http://localhost:${downloads.port}/tiny.tgz` },
    };
    if (url.endsWith(".tgz")) return response.writeHead(404).end();
    const packument = { name: "tiny", "dist-tags": { latest: "1.0.0" }, versions: { "1.0.0": version } };
    response.end(JSON.stringify(url.endsWith("/latest") ? version : packument));
  });
  const other = await serve();
  const { host } = await hostForTest(async (root) => {
    await put(join(root, "package/package.json"), '{"name": "tiny", "version": "1.0.0"}');
    await execa("tar", ["-czf", "tiny.tgz", "package"], { cwd: root });
    tarball = await readFile(join(root, "tiny.tgz"));
    const token = `//127.0.0.1:${registry.port}/:_authToken=secret-token`;
    await put(join(root, "home/.npmrc"), `registry=${registry.url}\n@team:registry=${registry.url}/team/\n${token}\n`);
    return {};
  });
  const refused = [];
  const network = await host.openNetwork({ hosts: [], allowPublic: false, onRefused: (name) => refused.push(name) });
  const sandbox = await host.open({ mounts: [], network });
  const run = async (command) => (await sandbox.exec(command, patient)).output;

  expect(await run("npm install tiny")).toContain("added 1 package");
  expect(await run("cat package-lock.json")).toMatch(/"resolved": "https:\/\/[a-z.]+\/tiny\/-\/tiny-1.0.0.tgz"/);
  expect(await run("cat $NPM_CONFIG_GLOBALCONFIG")).toContain(`@team:registry=${registry.url}/team/`);
  expect(await run("npm root --global && ls ~/.local")).toBe("/home/kody-sandbox/.local/lib/node_modules\nlib\n");
  expect(await run("cat /etc/kody/yarnrc")).toContain(`"@team:registry" "${registry.url}/team/"`);
  expect(JSON.parse(await run("cat /.yarnrc.yml"))).toMatchObject({
    npmScopes: { team: { npmRegistryServer: `${registry.url}/team` } },
    unsafeHttpWhitelist: ["127.0.0.1"],
  });
  expect(JSON.stringify(registry.requests) + (await run("env; grep -r secret /etc/kody"))).not.toContain(
    "secret-token",
  );

  expect(
    await run(`exec 3<> /dev/tcp/127.0.0.1/${PROXY_PORT}; printf 'GET ${other.url} HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3`),
  ).toContain("403 Forbidden");
  expect(refused).toEqual([`127.0.0.1:${other.port}`]);
  expect(other.requests).toEqual([]);
});

test("each manager's mirror is carried into a sandbox that may publish, without its credentials", async () => {
  const { url } = await serve();
  const withLogin = (path) => `${url.replace("//", "//me:secret-password@")}/${path}`;
  const { host } = await hostForTest(async (root) => {
    const answer = (program, output) =>
      put(join(root, "bin", program), `#!/bin/sh\ncat <<'END'\n${output}\nEND\n`, 0o755);
    await answer("pip3", `global.extra-index-url='\\n${url}/a\\n${url}/b'\nglobal.index-url='${withLogin("simple")}'`);
    await answer("go", JSON.stringify({ GOPROXY: `${withLogin("go")},direct`, GOSUMDB: "off", GOVERSION: "go1" }));
    await answer("npm", "not JSON, which must not hold up the others");
    await put(
      join(root, "home/.cargo/config.toml"),
      `[source.crates-io]\nreplace-with = "own"\n[registries.own]\nindex = "sparse+${withLogin("cargo/")}"\ntoken = "secret-token"\n`,
    );
    await put(join(root, "home/.config/uv/uv.toml"), `[[index]]\nurl = "${withLogin("uv")}"\ndefault = true\n`);
    await put(
      join(root, "home/.m2/settings.xml"),
      `<settings><servers><server><password>secret-password</password></server></servers><mirrors>
        <!-- <mirror><url>${url}/old</url></mirror> -->
        <mirror><id>own</id><mirrorOf>*</mirrorOf><url> \${env.MIRROR} </url></mirror></mirrors></settings>`,
    );
    return { environment: { PATH: `${root}/bin:/usr/bin`, MIRROR: `${url}/maven` } };
  });
  const network = await host.openNetwork({ hosts: [], allowPublic: true, publishes: true });
  const sandbox = await host.open({ mounts: [], network });
  const { output } = await sandbox.exec("env; cat /.cargo/config.toml /etc/kody/maven.xml", patient);
  for (const setting of [
    `PIP_INDEX_URL=${url}/simple\n`,
    `PIP_EXTRA_INDEX_URL=${url}/a ${url}/b\n`,
    `UV_DEFAULT_INDEX=${url}/uv\n`,
    `GOPROXY=${url}/go,direct\n`,
    `replace-with = "own"`,
    `index = "sparse+${url}/cargo/"`,
    `<mirrors><mirror><id>own</id><url>${url}/maven</url><mirrorOf>*</mirrorOf></mirror>`,
  ]) {
    expect(output).toContain(setting);
  }
  expect(output).not.toMatch(/secret-|\/old/);
});
