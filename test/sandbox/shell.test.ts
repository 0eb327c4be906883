import { once } from "node:events";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeEach, describe, expect, test } from "vitest";
import type { Sandbox } from "../../src/sandbox/types.ts";
import { hostForTest, limits, patient, startHost } from "./support.ts";

const { host, dataDir, stop } = await startHost();
afterAll(stop);

let sandbox: Sandbox;
beforeEach(async () => {
  sandbox = await host.open({ mounts: [], env: { GREETING: "hello" } });
  return () => sandbox.close();
});
const output = async (command, options = {}) => (await sandbox.exec(command, { ...patient, ...options })).output;
const sleepers = () => output("cat /proc/[0-9]*/comm 2>/dev/null | grep -c '^sleep$'");

describe("exec", () => {
  test("gives the exit code, and both streams in the order written", async () => {
    const result = await sandbox.exec(
      "echo 1; echo 2 >&2; echo 3 > /dev/stderr; echo 4 > /dev/stdout; exit 7",
      patient,
    );
    expect(result).toEqual({ exitCode: 7, timedOut: false, output: "1\n2\n3\n4\n" });
  });

  test("drops colours, which then take none of the room", async () => {
    expect(await output(String.raw`printf '\e[1;31mFAIL\e[0m [2m'`, { maxOutput: 10 })).toBe("FAIL [2m");
  });

  test("for a reader, shows a progress bar's last state and a repeated line once, and keeps all in a file", async () => {
    const noisy = String.raw`for i in {1..300}; do printf '\e[2K%s%%\r' $i; done; echo; yes warning | head -n 99; printf 'a\r\na\r\n'`;
    const shown = await output(noisy, { tidy: true, maxOutput: 200 });
    const [, text, file] = /^(.*)\n\[Tidied. The full output is in (\S+)\]$/s.exec(shown);
    expect(text).toBe("300%\r\nwarning\n[That line 98 more times.]\na\r\na\r\n");
    expect(await output(`grep -c warning ${file}`)).toBe("99\n");
    expect(await output("seq 9999", { tidy: true, maxOutput: 15 })).toMatch(
      /^1\n2\n\[\d+ characters left out.*\n9999\n$/,
    );
  });

  test("starts in the workspace, with the given variables and input", async () => {
    const options = { env: { NAME: "wörld" }, stdin: "typed" };
    expect(await output('echo "$PWD $HOME $GREETING $NAME"; cat /dev/stdin', options)).toBe(
      "/workspace /home/kody-sandbox hello wörld\ntyped",
    );
    expect(await output("cat; echo no input")).toBe("no input\n");
  });

  test("takes a command longer than Linux allows an argument to be", async () => {
    expect(await output(`wc -c <<'END'\n${"x".repeat(300_000)}\nEND`)).toBe("300001\n");
  });

  test("refuses a NUL character by name", async () => {
    await expect(output("echo \0")).rejects.toThrow("NUL");
  });

  test.each(["sleep 300 &", "setsid sleep 300 &"])("returns while `%s` lives on", async (start) => {
    expect(await output(`${start} echo ok`)).toBe("ok\n");
    await expect.poll(sleepers).toBe("1\n");
  });

  test("a background process can still write, and not into a later call's output", async () => {
    await output("mkfifo go done; (read < go; seq 100000; echo survived > done) &");
    expect(await output("echo > go; cat done")).toBe("survived\n");
  });

  test("the time limit ends the command, and spares what earlier ones started", async () => {
    await output("sleep 300 &");
    expect(await sandbox.exec("sleep 300", { timeoutMs: 100 })).toEqual({ exitCode: 124, timedOut: true, output: "" });
    await expect.poll(sleepers).toBe("1\n");
  });

  test("an abort ends even a child in a session of its own, and rejects with its reason", async () => {
    const controller = new AbortController();
    const running = sandbox.exec("setsid sleep 300 & sleep 300", { ...patient, signal: controller.signal });
    await expect.poll(sleepers).toBe("2\n");
    controller.abort(new Error("cancelled"));
    await expect(running).rejects.toThrow("cancelled");
    await expect.poll(sleepers).toBe("0\n");
  });

  test("long output keeps its head and tail, and names a file with all of it", async () => {
    const cut = await output("seq 200000", { maxOutput: 600 });
    expect(cut).toMatch(
      /^1\n2\n[\d\n]+\[\d+ characters left out\. The full output is in \S+\]\n199\d{3}\n[\d\n]+200000\n$/,
    );
    expect(cut.length).toBeLessThan(700);
    expect(await output(`seq 200000 | cmp - ${/in (\S+)\]/.exec(cut)[1]} && echo same`)).toBe("same\n");
  });

  test("calls at the same time keep their output apart", async () => {
    const numbers = Array.from({ length: 20 }, (_, index) => `${index}\n`);
    expect(await Promise.all(numbers.map((number) => output(`echo ${number}`)))).toEqual(numbers);
  });
});

describe("capture", () => {
  test("carries exact bytes both ways", async () => {
    const stdin = Buffer.from(Array.from({ length: 1_000_000 }, (_, index) => index % 251));
    const result = await sandbox.capture("cat; echo note >&2", { ...patient, stdin, maxBytes: stdin.length });
    expect(result.stdout.equals(stdin)).toBe(true);
    expect(result).toMatchObject({ exitCode: 0, stderr: "note\n" });
  });

  test("stops endless output at the limit", async () => {
    await expect(sandbox.capture("yes", { ...patient, maxBytes: 100_000 })).rejects.toMatchObject({ code: "limit" });
    expect(await output("echo fine")).toBe("fine\n");
  });
});

describe("connect", () => {
  test("talks to a program until it ends", async () => {
    const stream = await sandbox.connect(["bash", "-c", 'read line; echo "$WHO got $line"; cat'], { WHO: "server" });
    stream.write("ping\n");
    expect(String(await once(stream, "data"))).toBe("server got ping\n");
    expect(await text(stream.end("bye"))).toBe("bye");
  });

  test("names a program that is missing", async () => {
    await expect(sandbox.connect(["no-such-server"])).rejects.toThrow("no-such-server could not be started");
  });
});

describe("a guest that dies", () => {
  test("restarts on the same files, and says so once", async () => {
    const result = await sandbox.exec("echo kept | tee file /tmp/file ~/file; kill -9 $PPID; sleep 300", patient);
    expect(result).toMatchObject({ exitCode: 137, output: expect.stringContaining("The sandbox was restarted") });
    expect(await output("cat file /tmp/file ~/file")).toBe("kept\nkept\nkept\n");
  });

  test("is reported by the next tool when it died outside one", async () => {
    await expect(
      sandbox.capture("echo a > file; kill -9 $PPID; sleep 300", { ...patient, maxBytes: 9 }),
    ).rejects.toMatchObject({
      code: "sandbox",
      retryable: true,
    });
    expect(await sandbox.read({ path: "file" })).toMatch(/^\[The sandbox was restarted.*\]\n1\ta$/);
  });
});

test("closing ends every process and removes the sandbox's own folders", async () => {
  const marker = `marker-${crypto.randomUUID()}`;
  const isRunning = async () => {
    const pids = (await readdir("/proc")).filter(Number);
    const lines = await Promise.all(pids.map((pid) => readFile(`/proc/${pid}/cmdline`, "utf8").catch(() => "")));
    return lines.some((line) => line.startsWith(marker));
  };
  await output(`mkdir -p /tmp/a/${marker}; chmod 0 /tmp/a; setsid bash -c 'exec -a ${marker} sleep 300' &`);
  await expect.poll(isRunning).toBe(true);
  await Promise.all([sandbox.close(), sandbox.close()]);
  expect(await isRunning()).toBe(false);
  const [own] = await readdir(join(dataDir, "sandboxes"));
  expect(await readdir(join(dataDir, "sandboxes", own))).toEqual(["alive.sock", "etc"]);
  await expect(output("true")).rejects.toThrow("closed");
});

test("a sandbox that has used up its processes is restarted, as no command could free them", async () => {
  const small = await hostForTest(async () => ({ limits: { ...limits, processes: 40 } }));
  const limited = await small.host.open({ mounts: [] });
  const greedy =
    'setInterval(() => child_process.spawn("sleep", ["300"], { stdio: "ignore" }).on("error", () => {}), 1)';
  await limited.exec(`node -e '${greedy}' &`, patient);
  const next = async () => (await limited.exec("true", patient)).output;
  await expect.poll(next).toContain("restarted because it reached its limit on processes");
  expect(await limited.exec("echo free", patient)).toMatchObject({ output: "free\n" });
});

test("a sandbox is held to its limits", async () => {
  const small = await hostForTest(async () => ({ limits: { ...limits, memoryMb: 100, diskMb: 8 } }));
  const limited = await small.host.open({ mounts: [] });
  const run = async (command) => (await limited.exec(command, patient)).output;
  expect(await run("ulimit -Hu")).toBe(`${limits.processes}\n`);
  expect(await run("node -e 'globalThis.held = Buffer.alloc(2e8, 1); setInterval(() => {}, 1e3)'")).toContain(
    "its 100 MB of memory",
  );
  expect(await run("truncate -s 30G sparse && stat -c %s sparse; rm sparse")).toContain(`${30 * 2 ** 30}\n`);
  // The disk check goes by free space, which other tests change too, so this one keeps on writing.
  expect(await run("for n in $(seq 400); do head -c 2M /dev/zero > /tmp/$n; sleep 0.1; done")).toContain(
    "MB of disk space",
  );
  expect(await run("rm /tmp/*; echo cleaned")).toBe("cleaned\n");
});
