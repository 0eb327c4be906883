import { mkdtemp, readFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { rootCertificates } from "node:tls";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { remove } from "../../src/sandbox/folders.ts";
import { credentialFor, withoutSecrets } from "../../src/sandbox/network/logins.ts";
import { npmMirror, pythonMirror } from "../../src/sandbox/registries/mirrors.ts";
import { readTrust } from "../../src/sandbox/registries/trust.ts";
import { patient, put, serve, startHost } from "./support.ts";

const TOKEN = "private-registry-token";

test("Node is given only the certificates that it lacks", async () => {
  const pem = (text) => `-----BEGIN CERTIFICATE-----\n${text}\n-----END CERTIFICATE-----`;
  const rewrapped = rootCertificates.map((each) => pem(each.replace(/-----[^-]+-----|\n/g, "")));
  const machine = {
    environment: {},
    read: async (file) => (file === "all" ? [...rewrapped, pem("Ours")].join("\n") : ""),
  };
  const { files } = await readTrust(machine, ["all"], pem("Prox"));
  expect(files["kody/ca/extra.pem"]).toBe(`${pem("Ours")}\n${pem("Prox")}\n`);
});

describe("in a sandbox", () => {
  let [folder, tls, tarball, started] = [];
  beforeAll(async () => {
    folder = await mkdtemp(join(tmpdir(), "kody-registry-"));
    await put(join(folder, "package/package.json"), '{"name": "@acme/tiny", "version": "1.0.0"}');
    const run = execa({ cwd: folder });
    await run`tar -czf tiny.tgz package`;
    await run`openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=DNS:npm.acme.test`;
    const [key, cert, packed] = await Promise.all(
      ["key", "cert", "tiny.tgz"].map((name) => readFile(join(folder, name))),
    );
    [tls, tarball] = [{ key, cert }, packed];
    started = await startHost(async () => ({ environment: { NODE_EXTRA_CA_CERTS: join(folder, "cert") } }));
  });
  afterAll(() => started.stop().then(() => remove(folder)));

  async function open(options) {
    const network = await started.host.openNetwork({
      ...{ hosts: [], allowPublic: false, resolve: async () => ["127.0.0.1"] },
      ...options,
    });
    const sandbox = await started.host.open({ mounts: [], network });
    return async (command) => (await sandbox.exec(command, patient)).output;
  }

  test("npm downloads a private package with the host's login, and cannot publish", async () => {
    const files = await serve((_request, response) => response.end(tarball));
    const registry = await serve(({ url, headers }, response) => {
      if (headers.authorization !== `Bearer ${TOKEN}`) return response.writeHead(401).end();
      if (url.endsWith(".tgz")) return response.writeHead(302, { location: `${files.url}/tiny.tgz` }).end();
      if (url.endsWith("/quote")) return response.setHeader("x-seen", TOKEN).end(`you sent ${TOKEN}`);
      const dist = { tarball: `${address}/@acme/tiny/-/tiny-1.0.0.tgz` };
      const versions = { "1.0.0": { name: "@acme/tiny", version: "1.0.0", dist } };
      response.end(JSON.stringify({ name: "@acme/tiny", "dist-tags": { latest: "1.0.0" }, versions }));
    }, tls);
    const address = `https://npm.acme.test:${registry.port}/npm`;
    const refused = [];
    let logins = { [address]: { token: TOKEN }, [files.url]: {} };
    const registries = {
      urls: Object.keys(logins),
      logins: () => logins,
      onRefusedWrite: (host) => refused.push(host),
    };
    const run = await open({ registries, hosts: [`npm.acme.test:${registry.port}`] });

    await run(
      `echo '{"name": "@acme/shop", "version": "2.0.0"}' > package.json; echo @acme:registry=${address} > .npmrc`,
    );
    expect(await run("npm install @acme/tiny; cat package-lock.json")).toContain(`"resolved": "${address}/@acme/tiny/`);
    expect(files.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
    expect(await run(`curl -si ${address}/quote; env; cat .npmrc; grep -r ${TOKEN} /etc/kody ~`)).not.toContain(TOKEN);

    await run(`echo //${new URL(address).host}/:_authToken=theirs >> .npmrc`);
    expect(await run(`npm publish --registry ${address}`)).toContain("403 Forbidden");
    for (const how of ["-d source", "-X DELETE", "-T package.json", `-x 127.0.0.1:31280 -d source`]) {
      expect(await run(`curl -s ${how} ${address}/a`)).toContain("may only download");
    }
    expect(await run(`curl -s -d source ${files.url}`)).toContain("may only download");
    await run(`curl -s -X GET -d source -H 'X-HTTP-Method-Override: PUT' -H 'Host: other.test' ${address}/disguised`);
    expect(Object.keys(registry.requests.at(-1).headers).join()).not.toMatch(/override|content/);
    expect(registry.requests.at(-1)).toMatchObject({ url: "/npm/disguised", headers: { host: new URL(address).host } });
    expect(new Set([...registry.requests, ...files.requests].map(({ method }) => method))).toEqual(new Set(["GET"]));
    expect(refused).toEqual([new URL(address).host, `127.0.0.1:${files.port}`]);

    await run(`curl -s --json {} ${address}/-/npm/v1/security/advisories/bulk`);
    expect(registry.requests.at(-1).method).toBe("POST");
    expect(registry.requests.at(-1).headers.authorization).toBeUndefined();

    logins = {};
    expect(await run(`curl -s -w '%{http_code}' ${address}/@acme%2ftiny`)).toBe("401");
  });

  test("a step that publishes writes with its own login, and never with the host's", async () => {
    const { port, requests } = await serve(undefined, tls);
    const address = `https://npm.acme.test:${port}`;
    const registries = { urls: [address], logins: () => ({ [address]: { token: TOKEN } }) };
    const run = await open({ registries, publishes: true });
    await run(`curl -s ${address}; curl -s -X PUT ${address}; curl -s -X PUT -H 'Authorization: own' ${address}`);
    expect(requests.map(({ method, headers }) => `${method} ${headers.authorization}`)).toEqual([
      `GET Bearer ${TOKEN}`,
      "PUT undefined",
      "PUT own",
    ]);
  });

  test("a registry whose certificate is for another name gets no login", async () => {
    const { port, requests } = await serve(undefined, tls);
    const address = `https://other.test:${port}`;
    const run = await open({ registries: { urls: [address], logins: () => ({ [address]: { token: TOKEN } }) } });
    expect(await run(`curl -s ${address}`)).toContain("ERR_TLS_CERT_ALTNAME_INVALID");
    expect(requests).toEqual([]);
  });

  test("programs reach an allowed host with no proxy settings, and any other name does not exist", async () => {
    const { port } = await serve();
    const refused = [];
    const run = await open({ hosts: [`*.acme.test:${port}`, "db.test"], onRefused: (host) => refused.push(host) });
    const ask = (name) => `await fetch("http://${name}:${port}").then((r) => r.text(), (e) => e.cause.code)`;
    const script = `console.log(${ask("api.acme.test")}, ${ask("other.test")})`;
    expect(await run(`env | grep -i _proxy; node --input-type=module -e '${script}'`)).toBe("hello ENOTFOUND\n");
    expect(refused).toEqual(["other.test"]);
    // The usual ports lie below 1024.
    expect(await run("echo > /dev/tcp/db.test/443 && echo open")).toBe("open\n");
  });
});

test.each([
  ["https://r.test/npm/@a%2fb", true],
  ["https://R.test:443/npm", true],
  ["https://r.test/npm/auth", true],
  ["http://r.test/npm/a", false],
  ["https://r.test:8443/npm/a", false],
  ["https://files.r.test/npm/a", false],
  ["https://r.test/npm-internal/a", false],
  ["https://r.test/npm/../admin", false],
  ["https://r.test/npm/..%2fadmin", false],
  ["https://r.test/npm/..;/admin", false],
  ["https://r.test/npm/%252e%252e/admin", false],
  ["https://r.test/npm/-/npm/v1/tokens", false],
  ["https://r.test/npm/api/npm/auth", false],
])("a login for https://r.test/npm/ goes to %s: %s", (url, isSent) => {
  const credential = credentialFor(new URL(url), { "https://r.test/npm/": { username: "me", password: "word" } });
  expect(credential?.header).toBe(isSent ? `Basic ${btoa("me:word")}` : undefined);
});

test("no part of a login gets through in an answer, however that is split", async () => {
  const credential = credentialFor(new URL("https://r.test"), { "https://r.test": { token: TOKEN } });
  const split = (content, size) => content.match(new RegExp(`.{1,${size}}`, "g")).map((part) => Buffer.from(part));
  const filler = ".".repeat(100);
  for (const size of [1, 7, 110, 500]) {
    expect(await text(withoutSecrets(split(filler, size), credential))).toBe(filler);
    let passed = "";
    const read = async () => {
      for await (const chunk of withoutSecrets(split(filler + TOKEN + filler, size), credential)) passed += chunk;
    };
    await expect(read()).rejects.toThrow("quotes the login");
    expect(passed).toMatch(/^\.*$/);
  }
});

describe("a mirror", () => {
  const through = (mirror, pages) => async (address) => {
    const ask = async (url) => {
      const page = pages[url.origin + url.pathname];
      return { url, status: page ? 200 : 404, headers: {}, body: Readable.from([Buffer.from(page ?? "")]) };
    };
    const { status, body } = await mirror.answer(new URL(address), { method: "GET", headers: {} }, ask);
    return status === 200 ? `${await buffer(body)}` : status;
  };

  test("of npm shows the public address of each file, wherever it keeps them", async () => {
    const version = (tarball) => ({ name: "@a/b", version: "1.0.0", dist: { integrity: "sha512-x", tarball } });
    const get = through(npmMirror("https://mirror.test/npm", "https://public.test", ["https://yarn.test"]), {
      "https://mirror.test/npm/@a%2fb": JSON.stringify({ versions: { "1.0.0": version("https://cdn.test/7") } }),
      "https://mirror.test/npm/c/-/c-2.0.0.tgz": "usual place",
      "https://cdn.test/7": "elsewhere",
    });
    const shown = "https://public.test/@a/b/-/b-1.0.0.tgz";
    expect(JSON.parse(await get("https://yarn.test/@a%2fb"))).toEqual({ versions: { "1.0.0": version(shown) } });
    expect(await get(shown)).toBe("elsewhere");
    expect(await get("https://yarn.test/c/-/c-2.0.0.tgz")).toBe("usual place");
    expect(await get("https://public.test/c/-/c-3.0.0.tgz")).toBe(404);
  });

  const hashed = `ab/cd/${"e".repeat(60)}`;
  test.each([
    [`../../files/${hashed}/my_lib-1.0-py3-none-any.whl`, `${hashed}/my_lib-1.0-py3-none-any.whl`],
    ["/+f/123/My.Lib-1.0-1-cp311-abi3-linux_x86_64.whl", "cp311/m/my-lib/My.Lib-1.0-1-cp311-abi3-linux_x86_64.whl"],
    ["https://cdn.test/my-lib-1.0rc1.tar.gz", "source/m/my-lib/my-lib-1.0rc1.tar.gz"],
  ])("of Python that links to %s shows the public address", async (link, path) => {
    const index = "https://mirror.test/py/simple/my-lib/";
    const shown = `https://files.test/packages/${path}`;
    for (const page of [(url) => `<a href="${url}#sha256=0">`, (url) => JSON.stringify({ files: [{ url }] })]) {
      const mirror = pythonMirror("https://mirror.test/py/simple", "https://index.test/simple", "https://files.test/");
      const file = new URL(link, index).href;
      const get = through(mirror, { [index]: page(link), [file]: "file", [`${file}.metadata`]: "metadata" });
      expect(await get("https://index.test/simple/my-lib/")).toBe(page(shown));
      expect([await get(shown), await get(`${shown}.metadata`)]).toEqual(["file", "metadata"]);
    }
  });
});
