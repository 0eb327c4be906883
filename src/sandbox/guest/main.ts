// The one program that Kody starts in a sandbox. It serves the host's calls over its standard input and output.
import { mkdir, writeSync } from "node:fs";
import { Socket } from "node:net";
import { type Reply, type Request, readFrames, SERVES_NAMES, writeFrame } from "../protocol.ts";
import { HOME_PATH } from "../types.ts";
import { edit, read, write } from "./files.ts";
import { Transcript } from "./output.ts";
import { lowerSession } from "./priority.ts";
import { Relay } from "./relay.ts";
import { glob, grep } from "./search.ts";
import { type Program, Shell } from "./shell.ts";

// Under its own name, `pkill node` in a command would end the guest too.
process.title = "kody-guest";

lowerSession(process.pid);

const input = new Socket({ fd: 0, writable: false });
const output = new Socket({ fd: 1, readable: false });
const shell = new Shell();
const relay = new Relay();
const programs = new Map<number, Program>();

const reply = (message: Reply, body?: Uint8Array) => writeFrame(output, message, body);

async function follow(id: number, program: Program) {
  programs.set(id, program);
  try {
    return await program.ended;
  } finally {
    programs.delete(id);
  }
}

async function serve(request: Request, body: Buffer) {
  const { id } = request;
  const streams = {
    stdout: (chunk: Buffer) => reply({ id, type: "stdout" }, chunk),
    stderr: (chunk: Buffer) => reply({ id, type: "stderr" }, chunk),
  };
  switch (request.type) {
    case "start":
      process.chdir(request.cwd);
      shell.env = request.env;
      // npm's prefix. The `npx` of npm 10 fails where it is missing.
      mkdir(`${HOME_PATH}/.local/lib`, { recursive: true }, () => {});
      return request.proxy && (await relay.offerProxy()) ? { text: SERVES_NAMES } : {};
    case "read":
      return { text: read(request.input) };
    case "write":
      return { text: write(request.input) };
    case "edit":
      return { text: edit(request.input) };
    case "grep":
      return { text: await grep(shell, request.input) };
    case "glob":
      return { text: await glob(shell, request.input) };
    case "exec": {
      relay.forward(request.forward);
      const transcript = new Transcript(request.maxOutput, request.tidy);
      const stopSending = request.sendsTail ? transcript.watch((tail) => streams.stdout(Buffer.from(tail))) : undefined;
      const program = shell.run(request, body, { stdout: (chunk) => transcript.add(chunk) });
      const end = await follow(id, program).finally(stopSending);
      return { ...end, text: transcript.finish() };
    }
    case "capture":
      return follow(id, shell.run(request, body, streams));
    case "connect":
      relay.forward(request.forward);
      return follow(
        id,
        shell.connect(request, streams, () => reply({ id, type: "started" })),
      );
    case "input":
      return void programs.get(id)?.stdin?.write(body);
    case "end-input":
      return void programs.get(id)?.stdin?.end();
    case "kill":
      return programs.get(id)?.kill();
  }
}

readFrames(input, Number.POSITIVE_INFINITY, async (message, body) => {
  const request = message as Request;
  try {
    const result = await serve(request, body);
    if (result) reply({ id: request.id, type: "done", text: "", exitCode: 0, timedOut: false, ...result });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EAGAIN") {
      // No command can start, not even one that would end the others. The host will start a fresh sandbox.
      writeSync(2, "it reached its limit on processes");
      process.exit(1);
    }
    reply({ id: request.id, type: "failed", message: error instanceof Error ? error.message : String(error) });
  }
});
input.on("close", () => process.exit());
