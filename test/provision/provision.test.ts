import { mkdir, readdir, utimes } from "node:fs/promises";
import { join } from "node:path";
import { pino } from "pino";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { createProvisioner } from "../../src/environment/provision/index.ts";
import { createHousekeeping } from "../../src/workspace/housekeeping.ts";
import { patient, startHost } from "../sandbox/support.ts";
import { startMirrors } from "./mirrors.ts";

const mirrors = await startMirrors({
  conda: ["widget 1.2.0", "widget 1.10.0", "widget 2.0.0", "shaky 1.0.0", "broken 1.0.0"],
  debian: {
    greeter: {
      depends: "greeter-data, present",
      files: {
        "usr/bin/greet-1": "#!/bin/sh\ncat /usr/share/greeting /etc/greeter\n",
        "DEBIAN/postinst": `#!/bin/sh\nset -e\nldconfig\nn=greet\nupdate-alternatives --install /usr/bin/$n $n /usr/bin/$n-1 1\n`,
      },
    },
    "greeter-data": { files: { "usr/share/greeting": "hello ", "etc/greeter": "world" } },
  },
});
let machine: Awaited<ReturnType<typeof startHost>>;
let provisioner: ReturnType<typeof createProvisioner>;

const newProvisioner = () => createProvisioner({ ...machine, ...mirrors });
const provide = (needs, from = provisioner) => from.provide({ tools: {}, packages: [], services: [], ...needs });
const downloads = (file) => mirrors.requests.filter((name) => name === file).length;
const stored = async (name) =>
  (await readdir(join(machine.dataDir, "toolchains"))).filter((entry) => entry.startsWith(name));

async function shellOf(provision) {
  const sandbox = await provision.open({ mounts: [] });
  onTestFinished(() => sandbox.close());
  return async (command) => (await sandbox.exec(command, patient)).output.trim();
}

beforeAll(async () => {
  machine = await startHost(async () => ({ environment: { PATH: "/usr/local/bin:/usr/bin:/bin" } }));
  provisioner = newProvisioner();
});

afterAll(async () => {
  await provisioner.close();
  await machine.stop();
});

test("a pinned tool is installed once for all runs and workers, and is read-only", async () => {
  const needs = { tools: { widget: "1" } };
  const [first] = await Promise.all([provide(needs), provide(needs), provide(needs, newProvisioner())]);
  expect(first).toMatchObject({ tools: [{ name: "widget", version: "1.10.0", source: "conda-forge" }], missing: [] });
  expect(downloads("widget-1.10.0-0.tar.bz2")).toBe(1);
  const shell = await shellOf(first);
  expect(await shell("widget")).toBe("widget 1.10.0");
  expect(await shell('echo >"$(command -v widget)"')).toContain("Read-only file system");

  const asked = mirrors.requests.length;
  expect((await provide(needs, newProvisioner())).key).toBe(first.key);
  expect(mirrors.requests).toHaveLength(asked);
});

test("a version that cannot be had is named, with what stands in for it", async () => {
  const { missing } = await provide({ tools: { widget: "1.10.7", absent: "3" } });
  expect(missing).toEqual([
    { part: "tools.absent", what: "absent 3", reason: "is not available from conda-forge" },
    {
      part: "tools.widget",
      what: "widget 1.10.7",
      reason: "is not available from conda-forge, so widget 1.10.0 was used",
    },
  ]);
});

test("the host's own toolchain serves where it fits, and no mirror is asked", async () => {
  const asked = mirrors.requests.length;
  const provision = await provide({ tools: { node: ">=18", git: "*" }, packages: ["present"] });
  expect(provision).toMatchObject({ key: "", missing: [], tools: [{ source: "host" }, { source: "host" }] });
  expect(mirrors.requests).toHaveLength(asked);
});

test("a failed download is tried again, and one that keeps failing leaves nothing behind", async () => {
  mirrors.failures.set("shaky-1.0.0-0.tar.bz2", 1).set("broken-1.0.0-0.tar.bz2", Number.POSITIVE_INFINITY);
  const { tools, missing } = await provide({ tools: { shaky: "1", broken: "1" } });
  expect(tools).toMatchObject([{ name: "shaky", version: "1.0.0" }]);
  expect(missing).toMatchObject([{ what: "broken 1", reason: expect.stringMatching(/could not be installed.*503/) }]);
  expect(await stored("broken")).toEqual([]);
  expect(downloads("broken-1.0.0-0.tar.bz2")).toBe(3);
});

test("names and versions that are not plain reach no package manager", async () => {
  const asked = mirrors.requests.length;
  const { missing } = await provide({
    tools: { "widget[channel=other]": "1", widget: "path:/tmp" },
    packages: ["-oDir=/", "./local.deb", "present-"],
    services: [{ kind: "redis", version: "*", ports: [6379], hosts: ["a\n10.0.0.1 b"], env: {} }],
  });
  expect(missing.map(({ reason }) => reason)).toEqual(
    Array(6).fill(expect.stringMatching(/is not the name|names no version|is no host name/)),
  );
  expect(mirrors.requests).toHaveLength(asked);
});

test("Debian's packages come with their dependencies and alternatives, and an unknown one costs only itself", async () => {
  const provision = await provide({ packages: ["greeter", "unheard-of"] });
  expect(provision.missing).toMatchObject([{ part: "packages.unheard-of" }]);
  const shell = await shellOf(provision);
  expect(await shell("command -v greet")).toMatch(/\/usr\/bin\/greet$/);
  if (machine.host.hasOverlay) expect(await shell("greet")).toBe("hello world");
});

test("a service has CI's ports, names and password, is fresh in each sandbox and outlives a restart", async () => {
  const redis = {
    kind: "redis",
    version: "*",
    ports: [6379, 16379],
    hosts: ["cache"],
    env: { REDIS_PASSWORD: "a $b'" },
  };
  const provision = await provide({ services: [redis, { ...redis, hosts: ["queue"] }, { ...redis, hosts: [] }] });
  expect(provision.missing).toMatchObject([
    { what: "Redis", reason: "cannot have port 6379, which another service has" },
  ]);
  const [agent, gates] = [await shellOf(provision), await shellOf(provision)];
  const cli = `REDISCLI_AUTH="a \\$b'" redis-cli`;
  expect(await agent("redis-cli get key")).toContain("NOAUTH");
  expect(await agent(`${cli} -h cache -p 16379 incr key; ${cli} incr key; ${cli} -h queue incr key`)).toBe("1\n2\n1");
  expect(await gates(`${cli} incr key`)).toBe("1");

  expect(await agent("kill -9 $PPID")).toContain("The sandbox was restarted");
  expect(await agent(`${cli} ping`)).toBe("PONG");
});

test("the quota takes a toolchain that nobody uses, and the next run installs it again", async () => {
  const [idle, used] = [{ tools: { widget: "2" } }, { tools: { widget: "1" } }];
  const [, provision] = await Promise.all([provide(idle), provide(used)]);
  const folder = join(machine.dataDir, "toolchains");
  await mkdir(join(folder, "widget-0.dead.draft"));
  for (const name of await stored("widget")) await utimes(join(folder, name), 1, 1);
  await shellOf(provision);
  const housekeeping = createHousekeeping(machine.dataDir, machine.host, pino({ level: "silent" }));
  await housekeeping.sweep(async () => true);
  await housekeeping.enforceQuota(0);
  expect(await stored("widget")).toEqual([expect.stringMatching(/^widget-1-10-0-/)]);
  expect(await (await shellOf(await provide(idle)))("widget")).toBe("widget 2.0.0");
});
