import { spawn } from "node:child_process";
import { once } from "node:events";
import { chown, copyFile, mkdir, mkdtemp, readdir, readFile, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { build } from "esbuild";
import { execa, execaNode } from "execa";
import { describe, expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../src/paths.ts";
import { Connection } from "../../src/sandbox/connection.ts";
import { remove } from "../../src/sandbox/folders.ts";
import { readFrames, writeFrame } from "../../src/sandbox/protocol.ts";
import { holdsPersonalFiles } from "../../src/sandbox/toolchains.ts";
import { hostForTest, patient, put, serve } from "./support.ts";

test("a sandbox has none of the host's files, variables, processes or servers", async () => {
  const { host, root, dataDir } = await hostForTest(async () => ({ environment: { MODEL_KEY: "secret-key" } }));
  const secret = join(dataDir, "secret");
  await put(secret, "secret-file");
  await put(join(root, "home/.npmrc"), "secret-token");
  const server = await serve();
  const sandbox = await host.open({ mounts: [] });
  const run = async (command) => (await sandbox.exec(command, patient)).output;

  expect(await run(`ln -s ${secret} link; cat ${secret} link ${root}/home/.npmrc /proc/*/environ; env`)).not.toMatch(
    /secret-/,
  );
  await expect(sandbox.read({ path: "link" })).rejects.toThrow("does not exist");
  await expect(sandbox.grep({ pattern: "secret", path: root })).rejects.toThrow("No such file");
  expect(await run(`echo > /dev/tcp/127.0.0.1/${server.port}`)).toContain("Connection refused");
  expect(await run("cat /proc/[0-9]*/comm > /tmp/names; sort /tmp/names")).toBe("bash\nbwrap\nkody-guest\n");
  expect(await run("grep -E 'CapEff|NoNewPrivs' /proc/self/status")).toBe(
    "CapEff:\t0000000000000000\nNoNewPrivs:\t1\n",
  );
  expect(await run("for path in / /usr /etc /etc/kody /tmp ~ .; do test -w $path && echo $path; done")).toBe(
    "/tmp\n/home/kody-sandbox\n.\n",
  );
  await sandbox.exec("touch /tmp/mine", patient);
  expect((await execa("find", [dataDir, "-name", "mine", "-printf", "%U"])).stdout).toMatch(/^[1-9]\d*$/);
});

test("toolchains under a home folder work, read-only, and without what lies beside them or a person's own scripts", async () => {
  const { host, root } = await hostForTest(async (root) => {
    const home = join(root, "home");
    const script = (path, line) => put(join(home, path), `#!/bin/sh\n${line}\n`, 0o755);
    await script(".pyenv/shims/python3", 'cat "$PYENV_ROOT/version"');
    await put(join(home, ".pyenv/version"), "python\n");
    await script(".cargo/bin/cargo", "echo cargo");
    await script("sdk/go/bin/go", 'cat "$(dirname "$0")/../VERSION"');
    await put(join(home, "sdk/go/VERSION"), "go\n");
    await script(".local/pipx/venvs/tool/bin/tool", `cat ${home}/.local/pipx/venvs/tool/pyvenv.cfg`);
    await put(join(home, ".local/pipx/venvs/tool/pyvenv.cfg"), "tool\n");
    await mkdir(join(home, ".local/bin"));
    await symlink("../pipx/venvs/tool/bin/tool", join(home, ".local/bin/tool"));
    await copyFile("/bin/echo", join(home, ".local/bin/uv"));
    for (const path of [".local/bin/deploy", "bin/java", "project/bin/yarn", "tools/bin/node", "tools/notes"]) {
      await script(path, "echo secret-value");
    }
    await script("meant/lint", "echo lint");
    await script(".bun/bin/bun", "echo bun");
    for (const path of [
      ".cargo/credentials.toml",
      ".local/share/keys",
      ".ssh/id",
      ".bun/install/cache/private/index.js",
      "project/.git/config",
      "sdk/go/init.d/login.gradle",
      "sdk/go/etc/npmrc",
      "sdk/go/kody/.env",
      "sdk/go/key.pem",
    ]) {
      await put(join(home, path), "secret-value");
    }
    const bins = [
      ".pyenv/shims",
      ".cargo/bin",
      "sdk/go/bin",
      ".local/bin",
      "bin",
      "project/bin",
      "tools/bin",
      "meant",
      ".bun/bin",
      ".",
    ].map((bin) => join(home, bin));
    return {
      environment: {
        PATH: `${bins.join(":")}:/usr/bin`,
        PRIVATE_KEY_PATH: join(home, "sdk/go/key.pem"),
      },
      mounts: [join(home, "meant")],
      hide: [join(home, "sdk/go/kody")],
    };
  });
  await put(join(root, "home/sdk/go/pip.conf"), "secret-value, from a login after Kody started");
  const meant = join(root, "home/meant");
  const sandbox = await host.open({ mounts: [{ mode: "read", source: meant, target: meant }] });
  const run = async (command) => (await sandbox.exec(command, patient)).output;
  expect(await run("python3; cargo; go; tool; uv uv; lint; bun")).toBe("python\ncargo\ngo\ntool\nuv\nlint\nbun\n");
  expect(await run(`grep -rl secret-value ${root}; touch ${root}/home/.pyenv/new`)).toMatch(
    /^touch: .*Read-only file system\n$/,
  );

  await put(join(root, "home/sdk/go/.condarc"), "secret-value, from a login while the sandbox runs");
  await expect.poll(() => run("true")).toContain("a file that it must not see has appeared");
  expect(await run(`grep -rl secret-value ${root}`)).toBe("");

  const found = await Promise.all(["tool", "lint", "deploy", "no-such-tool"].map(host.toolchains.has));
  expect(found).toEqual([true, true, false, false]);
  const before = await host.toolchains.fingerprint();
  expect(await host.toolchains.fingerprint()).toBe(before);
  await put(join(root, "home/.pyenv/version"), "another python\n");
  expect(await host.toolchains.fingerprint()).not.toBe(before);
});

test("no home folder is taken for a toolchain, be it another user's", () => {
  const personal = ["/", "/srv/kody", "/root", "/home/ada", "/home/ada/.local", "/home/ada/.cargo"];
  const toolchains = ["/home/ada/.local/bin", "/home/ada/.nvm/versions/node/v24", "/rootless", "/opt/go"];
  expect([...personal, ...toolchains].filter((folder) => holdsPersonalFiles(folder, ["/srv/kody"]))).toEqual(personal);
});

test("a mounted folder does not show the data folder inside it", async () => {
  const { host, root, dataDir } = await hostForTest(async (root) => ({ dataDir: join(root, "opt/data") }));
  await put(join(root, "opt/tool"), "");
  const sandbox = await host.open({ mounts: [{ mode: "read", source: join(root, "opt"), target: "/opt" }] });
  expect((await sandbox.exec("find /opt | sort", patient)).output).toBe("/opt\n/opt/data\n/opt/tool\n");
  await expect(host.open({ mounts: [{ mode: "read", source: dataDir, target: "/gone" }] })).rejects.toMatchObject({
    message: expect.stringContaining("does not exist"),
    retryable: true,
  });
});

/** Puts a bubblewrap on PATH that has no overlays, as before 0.11. */
async function withoutOverlay(root) {
  const { stdout: real } = await execa("sh", ["-c", "command -v bwrap"]);
  await put(join(root, "bin/bwrap"), `#!/bin/sh\ncase "$*" in *--overlay*) exit 1;; esac\nexec ${real} "$@"\n`, 0o755);
  return { environment: { PATH: `${root}/bin:/usr/bin` } };
}

test.each([
  ["at its best", undefined],
  ["as a copy", withoutOverlay],
])("a copy-on-write view, %s, keeps its changes to itself and for its next sandbox", async (_name, configure) => {
  const { host, dataDir } = await hostForTest(configure);
  if (configure) expect(host.hasOverlay).toBe(false);
  const source = join(dataDir, "base");
  await host.makeDirectory(source);
  const runOnce = async (mount, command) => {
    const sandbox = await host.open({ mounts: [{ source, target: "/workspace", ...mount }] });
    return (await sandbox.exec(command, patient).finally(() => sandbox.close())).output;
  };
  const view = (name) => ({ mode: "copy-on-write", scratch: join(dataDir, name) });
  await runOnce({ mode: "write" }, "mkdir dependency; echo 1 > dependency/version; touch old");
  expect(
    await runOnce(view("a"), "mv dependency retired; mkdir dependency; echo 2 > dependency/version; rm -r old retired"),
  ).toBe("");
  expect(await runOnce(view("a"), "ls; cat dependency/version")).toBe("dependency\n2\n");
  expect(await runOnce(view("b"), "ls; cat dependency/version")).toBe("dependency\nold\n1\n");
});

test("a machine that cannot make namespaces is told the fix", async () => {
  const started = hostForTest(async (root) => {
    await put(
      join(root, "bin/bwrap"),
      "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n",
      0o755,
    );
    onTestFinished(() => remove(root));
    return { environment: { PATH: `${root}/bin:/usr/bin` } };
  });
  await expect(started).rejects.toMatchObject({
    code: "sandbox",
    message: expect.stringContaining("setting up uid map"),
    hint: expect.stringMatching(/AppArmor.*Docker/),
  });
});

describe.each(process.getuid() === 0 ? [0, 64_001] : [process.getuid()])("a worker with the user id %i", (uid) => {
  test("takes its sandboxes with it when it is killed, and the next one clears up", async () => {
    const root = await mkdtemp(join(tmpdir(), "kody-worker-"));
    onTestFinished(() => remove(root));
    const worker = join(root, "dist/worker.mjs");
    await build({
      entryPoints: [join(import.meta.dirname, "worker.ts")],
      outfile: worker,
      bundle: true,
      platform: "node",
      format: "esm",
      banner: { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' },
    });
    await copyFile(packagePath("dist/guest.cjs"), join(root, "dist/guest.cjs"));
    await put(join(root, "outside/kept"), "");
    const user = uid === process.getuid() ? {} : { uid, gid: uid };
    if (user.uid) await chown(root, uid, uid);
    // The other user may not be able to reach this Node, as when it lies under /root.
    const nodePath = join(root, "node");
    await execa("cp", ["--reflink=auto", process.execPath, nodePath]);
    const start = (...args) => execaNode(worker, [root, ...args], { ...user, nodePath, nodeOptions: [], cwd: root });

    const marker = `marker-${crypto.randomUUID()}`;
    const isRunning = async () => {
      const pids = (await readdir("/proc")).filter(Number);
      const lines = await Promise.all(pids.map((pid) => readFile(`/proc/${pid}/cmdline`, "utf8").catch(() => "")));
      return lines.some((line) => line.startsWith(marker));
    };
    // A stopped guest cannot notice that its worker has gone, so only the kernel can end this sandbox.
    const doomed = start(
      `mkdir -p /tmp/a/b; ln -s ${root}/outside /tmp/a/link; chmod 0 /tmp/a; kill -STOP $PPID; exec -a ${marker} sleep 300`,
    );
    const death = doomed.catch((error) => error);
    await expect.poll(isRunning).toBe(true);
    doomed.kill("SIGKILL");
    expect(await death).toMatchObject({ signal: "SIGKILL" });
    await expect.poll(isRunning).toBe(false);

    expect((await start("echo works$HTTP_PROXY")).stdout).toBe("works\n");
    expect(await readdir(join(root, "data/sandboxes"))).toEqual([]);
    expect(await readdir(join(root, "outside"))).toEqual(["kept"]);
  });
});

describe("what a guest sends", () => {
  const frame = (message, body?) => {
    const stream = new PassThrough();
    writeFrame(stream, message, body);
    return stream.read();
  };

  test.each([
    ["a call of its own", frame({ id: 1, type: "exec", command: "true" })],
    ["an answer to no call", frame({ id: 9, type: "failed", message: "" })],
    ["a wrong value", frame({ id: 1, type: "done", text: 1, exitCode: 0, timedOut: false })],
    ["a huge length", Buffer.alloc(8, 0xff)],
    ["no JSON", Buffer.from([0, 0, 0, 1, 0, 0, 0, 0, 123])],
  ])("stops it, if it is %s", async (_name, bytes) => {
    const root = await mkdtemp(join(tmpdir(), "kody-guest-"));
    onTestFinished(() => remove(root));
    await writeFile(join(root, "reply"), bytes);
    const guest = spawn("bash", ["-c", "exec 3>&-; cat reply; exec sleep 300"], {
      cwd: root,
      stdio: Array(4).fill("pipe"),
    });
    const { outcome } = new Connection(guest).call({ type: "glob", input: { pattern: "*" } });
    await expect(outcome).rejects.toThrow("malformed message");
  });

  test("is read the same however it is split", async () => {
    const sent = [0, 1, 70_000, 0].map((length, id) => [{ id, type: "stdout" }, Buffer.alloc(length, id)]);
    const bytes = Buffer.concat(sent.map(([message, body]) => frame(message, body)));
    for (const size of [3, 8, 33, 65_536, bytes.length]) {
      const [stream, received] = [new PassThrough(), []];
      readFrames(stream, 100_000, (message, body) => received.push([message, body.toString("hex")]));
      for (let start = 0; start < bytes.length; start += size) stream.write(bytes.subarray(start, start + size));
      await once(stream.end(), "end");
      expect(received).toEqual(sent.map(([message, body]) => [message, body.toString("hex")]));
    }
  });
});
