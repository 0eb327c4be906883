import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { type Answer, call } from "../sim/model/index.ts";
import { packagePath } from "../src/paths.ts";
import type { Operation } from "./task.ts";

/** The peers are installed here for the benchmark alone. */
export const PEERS_FOLDER = packagePath("bench/.peers");

interface Setting {
  /** An empty home folder. */
  home: string;
  /** The checkout. */
  work: string;
  modelUrl: string;
  prompt: string;
}

export interface Peer {
  package: string;
  version: string;
  sandboxed: boolean;
  /** Writes its settings, and gives the command that does one task and exits. */
  prepare(setting: Setting): Promise<{ command: [string, ...string[]]; env: Record<string, string> }>;
  /** An operation as a call of its own tools. */
  call(operation: Operation, work: string): Answer;
}

const installed = (path: string) => join(PEERS_FOLDER, "node_modules", path);

async function writeInto(folder: string, name: string, text: string): Promise<void> {
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, name), text);
}

const codex: Peer = {
  package: "@openai/codex",
  version: "0.177.4",
  sandboxed: true,
  async prepare({ home, modelUrl, prompt }) {
    const config = `model = "scripted"
model_provider = "bench"
check_for_update_on_startup = false
[analytics]
enabled = false
[feedback]
enabled = false
[model_providers.bench]
name = "bench"
base_url = "${modelUrl}/v1"
env_key = "BENCH_KEY"
wire_api = "responses"
`;
    await writeInto(join(home, ".codex"), "config.toml", config);
    return {
      command: [installed(".bin/codex"), "exec", "--sandbox", "workspace-write", prompt],
      env: { BENCH_KEY: "bench-key" },
    };
  },
  call(operation) {
    const patch = (body: string) => `apply_patch <<'PATCH'\n*** Begin Patch\n${body}\n*** End Patch\nPATCH`;
    const shell = (cmd: string) => call("exec_command", { cmd, login: false });
    switch (operation.kind) {
      case "read":
        return shell(`cat ${operation.path}`);
      case "search":
        return shell(`rg -n ${operation.pattern} .`);
      case "edit":
        return shell(patch(`*** Update File: ${operation.path}\n@@\n-${operation.from}\n+${operation.to}`));
      case "write":
        return shell(patch(`*** Add File: ${operation.path}\n+${operation.content.trim()}`));
      case "shell":
        return shell(operation.command);
    }
  },
};

const pi: Peer = {
  package: "@mariozechner/pi-coding-agent",
  version: "0.73.1",
  sandboxed: false,
  async prepare({ home, modelUrl, prompt }) {
    const bench = {
      baseUrl: `${modelUrl}/v1`,
      api: "openai-completions",
      apiKey: "bench-key",
      models: [{ id: "scripted" }],
    };
    await writeInto(join(home, ".pi/agent"), "models.json", JSON.stringify({ providers: { bench } }));
    const options = ["--provider", "bench", "--model", "scripted", "--tools", "read,bash,edit,write,grep"];
    return { command: [installed(".bin/pi"), ...options, "-p", prompt], env: { PI_OFFLINE: "1", PI_TELEMETRY: "0" } };
  },
  call(operation) {
    const { kind, ...input } = operation;
    if (operation.kind === "edit")
      return call("edit", { path: operation.path, edits: [{ oldText: operation.from, newText: operation.to }] });
    return call({ read: "read", search: "grep", write: "write", shell: "bash" }[operation.kind], input);
  },
};

const claude: Peer = {
  package: "@anthropic-ai/claude-agent-sdk",
  version: "0.3.358",
  sandboxed: false,
  async prepare({ home, modelUrl, prompt }) {
    const options = {
      systemPrompt: { type: "preset", preset: "claude_code" },
      allowedTools: ["Read", "Grep", "Edit", "Write", "Bash"],
    };
    const script = `import { query } from ${JSON.stringify(installed("@anthropic-ai/claude-agent-sdk/sdk.mjs"))};
for await (const _ of query(${JSON.stringify({ prompt, options })}));`;
    await writeInto(home, "agent.mjs", script);
    const env = {
      ANTHROPIC_BASE_URL: modelUrl,
      ANTHROPIC_API_KEY: "bench-key",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      DISABLE_TELEMETRY: "1",
    };
    return { command: [process.execPath, join(home, "agent.mjs")], env };
  },
  call(operation, work) {
    if (operation.kind === "search") return call("Grep", { pattern: operation.pattern, output_mode: "content" });
    if (operation.kind === "shell") return call("Bash", { command: operation.command });
    const file_path = join(work, operation.path);
    if (operation.kind === "edit")
      return call("Edit", { file_path, old_string: operation.from, new_string: operation.to });
    return operation.kind === "read"
      ? call("Read", { file_path })
      : call("Write", { file_path, content: operation.content });
  },
};

export const peers = { codex, pi, claude };

export async function installPeers(): Promise<void> {
  await mkdir(PEERS_FOLDER, { recursive: true });
  const packages = [...Object.values(peers).map((peer) => `${peer.package}@${peer.version}`), "gpt-tokenizer@3"];
  const quietly = ["--no-audit", "--no-fund", "--ignore-scripts", "--loglevel=error"];
  await execa("npm", ["install", "--prefix", PEERS_FOLDER, ...quietly, ...packages], { stdio: "inherit" });
}

/** Bubblewrap's arguments for a network that has only loopback, so that no peer can call home. */
export const WITHOUT_NETWORK = ["--unshare-net", "--dev-bind", "/", "/", "--die-with-parent"];
