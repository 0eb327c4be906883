import { existsSync } from "node:fs";
import { copyFile, mkdir, mkdtemp, readdir, readFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { withSmallDisk } from "../../sim/kody-process.ts";
import { packagePath } from "../../src/paths.ts";
import { remove } from "../../src/sandbox/folders.ts";
import { divideCgroup } from "../../src/sandbox/limits/cgroup.ts";
import { hostForTest, limits, patient, put } from "./support.ts";

async function folder() {
  const root = await mkdtemp(join(tmpdir(), "kody-limits-"));
  onTestFinished(() => remove(root));
  return root;
}

test("the filter refuses the kernel's risky parts, and leaves builds what they use", async () => {
  const { host } = await hostForTest();
  const sandbox = await host.open({ mounts: [] });
  const keyctl = { x64: 250, arm64: 219 }[process.arch];
  const script = `sub show { print $_[0] ? "ok" : $!, "\\n" }
    show(syscall(${keyctl}, 0, -1, 1) >= 0); show(syscall(425, 0, 0) >= 0); show(socket(S, 38, 5, 0));
    show(socket(S, 2, 1, 0)); show(socketpair(A, B, 1, 1, 0)); show(socket(S, 16, 3, 0));`;
  const command = `perl -e '${script}'; unshare --user true; fallocate -l 1M a; fallocate --posix -l 1M b; stat -c %s b`;
  expect((await sandbox.exec(command, patient)).output.split("\n")).toEqual([
    "Operation not permitted",
    "Function not implemented",
    "Address family not supported by protocol",
    ...["ok", "ok", "ok"],
    expect.stringContaining("Operation not permitted"),
    expect.stringContaining("Operation not supported"),
    "1048576",
    "",
  ]);
});

test("a file that is deleted and kept open counts against the disk limit", async () => {
  const { host } = await hostForTest(async () => ({ limits: { ...limits, diskMb: 4 } }));
  const sandbox = await host.open({ mounts: [] });
  const { output } = await sandbox.exec("exec 3> big; rm big; head -c 8M /dev/zero >&3; sleep 40", patient);
  expect(output).toContain("more than its 4 MB of disk space");
});

test("a program that writes without end is stopped while the disk has room, and its neighbour is not", async () => {
  const root = await folder();
  const worker = join(root, "dist/worker.mjs");
  await build({
    entryPoints: [join(import.meta.dirname, "worker.ts")],
    ...{ outfile: worker, bundle: true, platform: "node", format: "esm" },
    banner: { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' },
  });
  await copyFile(packagePath("dist/guest.cjs"), join(root, "dist/guest.cjs"));
  await mkdir(join(root, "data"));
  const [program, ...prefix] = withSmallDisk(join(root, "data"), 300);
  // In steps, so that the outcome does not depend on how busy the machine is.
  const endless = "while head -c 4M /dev/zero >> /tmp/log; do sleep 0.02; done";
  const neighbour = "until [ $(stat -f -c %a .) -lt 30000 ]; do sleep 0.05; done; sleep 1; echo unharmed";
  const { stdout } = await execa(program, [...prefix, process.execPath, worker, root, endless, neighbour]);
  expect(stdout).toMatch(/because it was writing to a disk that is nearly full.*\s+unharmed/);
  expect(stdout).not.toContain("No space left");
});

test("a delegated cgroup is divided between Kody and its sandboxes", async () => {
  const group = await folder();
  await put(join(group, "cgroup.controllers"), "cpuset cpu io memory pids\n");
  await put(join(group, "cgroup.procs"), "41\n");
  await mkdir(join(group, "sandboxes/left-over"), { recursive: true });
  await (await divideCgroup(group, { memoryMb: 1000, processes: 64 })).confine(42);

  const [own, ...others] = (await readdir(join(group, "sandboxes"))).filter((name) => !name.includes("."));
  const read = (...paths) => Promise.all(paths.map((path) => readFile(join(group, path), "utf8")));
  expect(others).toEqual([]);
  expect(await read("kody/cgroup.procs", "cgroup.subtree_control", "sandboxes/cgroup.subtree_control")).toEqual([
    "41",
    "+cpu +memory +pids",
    "+cpu +memory +pids",
  ]);
  const files = ["memory.max", "pids.max", "cgroup.procs"].map((name) => `sandboxes/${own}/${name}`);
  expect(await read(...files)).toEqual([`${1100 * 2 ** 20}`, "64", "42"]);
});

test("one of the operator's folders is shown under /etc too, and one that is missing stops the start", async () => {
  const { host, root } = await hostForTest();
  const settings = join(root, "settings");
  await put(join(settings, "flags"), "shown\n");
  const mounts = [
    { mode: "read", source: settings, target: "/etc/browser.d" },
    { mode: "read", source: join(settings, "flags"), target: "/etc/tool/flags.conf" },
  ];
  const sandbox = await host.open({ mounts });
  expect((await sandbox.exec("cat /etc/browser.d/flags /etc/tool/flags.conf", patient)).output).toBe("shown\nshown\n");

  const started = hostForTest(async (own) => {
    onTestFinished(() => remove(own));
    return { mounts: [settings, join(root, "typo")] };
  });
  await expect(started).rejects.toMatchObject({ code: "settings", message: expect.stringMatching(/mounts: .*typo/) });
});

test.runIf(existsSync("/proc/self/autogroup"))("a command that lasts is lowered with its whole session", async () => {
  const { host } = await hostForTest();
  const sandbox = await host.open({ mounts: [] });
  const wait = "until grep -q 'nice 10$' $file; do sleep 0.05; done";
  const command = `for file in /proc/{$$,$PPID}/autogroup; do ${wait}; done; cat /proc/{$$,$PPID}/autogroup | uniq | wc -l`;
  expect((await sandbox.exec(command, patient)).output).toBe("2\n");
});
