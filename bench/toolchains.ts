import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pino } from "pino";
import { serverConfigSchema } from "../src/config/server-config.ts";
import { createProvisioner } from "../src/environment/provision/index.ts";
import type { Needs, ServiceKind } from "../src/environment/types.ts";
import { createSandboxHost } from "../src/sandbox/index.ts";

/**
 * Installs real toolchains and databases, and proves each with a command. It downloads some gigabytes.
 * Cold is the install. Warm is the median time from asking to the end of a first command in a new sandbox.
 *
 * script/bench toolchains [NAME...]
 */
const WARM_RUNS = 5;

const service = (kind: ServiceKind, version: string, port: number, env = {}) => ({
  services: [{ kind, version, ports: [port], hosts: ["db"], env }],
});
const mysqlLogin = { MYSQL_DATABASE: "app", MYSQL_USER: "app", MYSQL_PASSWORD: "it's" };
const useMysql = `mysql -h db -u app "-pit's" app -e 'create table t (a int)' && [ -S /run/mysqld/mysqld.sock ]`;

const cases: Record<string, [Partial<Needs>, proof: string]> = {
  nothing: [{}, "true"],
  host: [{ tools: { node: ">=20" } }, "node --version"],
  node: [
    { tools: { node: "22", pnpm: "9" } },
    "npm init -y && npm install --build-from-source bufferutil && pnpm add ms",
  ],
  python: [
    { tools: { python: "3.9" } },
    "python -m venv v && v/bin/pip install --no-binary markupsafe markupsafe==2.1.5",
  ],
  go: [{ tools: { go: "1.22" } }, `printf 'package main\\nimport "C"\\nfunc main() {}' >a.go && go run a.go`],
  rust: [{ tools: { rust: "1.80" } }, "cargo init --name a && cargo add itoa@=1.0.11 && cargo clippy && cargo test"],
  java: [{ tools: { java: "11", maven: "*" } }, "mvn -B -q dependency:get -Dartifact=junit:junit:4.13.2"],
  ruby: [
    { tools: { ruby: "3.3" } },
    `mkdir bin ext && echo 'void Init_a(void) {}' >ext/a.c && echo 'require "mkmf"; create_makefile "a"' >ext/extconf.rb &&
      printf '#!/usr/bin/env ruby\\nrequire "a"' >bin/a && echo 'gem "a"' >Gemfile &&
      echo 'Gem::Specification.new("a", "1") { |s| s.summary = s.author = "a"; s.files = Dir["*/*"]
        s.executables = ["a"]; s.extensions = ["ext/extconf.rb"] }' >a.gemspec &&
      gem build && gem install --local a-1.gem && a && bundle install --local && bundle exec a`,
  ],
  php: [{ tools: { php: "8", composer: "2" } }, "php -r 'mb_strlen(\"a\");' && composer --version"],
  dotnet: [{ tools: { dotnet: "8" } }, "dotnet new console -o a && dotnet run --project a"],
  cc: [
    { tools: { cc: "13", cmake: "3.28" } },
    "echo 'int main() {}' >a.cpp && c++ a.cpp && ./a.out && cmake --version",
  ],
  packages: [
    { packages: ["libsodium-dev"] },
    `printf '#include <sodium.h>\\nint main() { return sodium_init(); }' >a.c && cc a.c -lsodium && ./a.out`,
  ],
  postgres: [
    service("postgres", "16", 5432, { POSTGRES_PASSWORD: "secret", POSTGRES_DB: "app" }),
    "psql postgres://postgres:secret@db/app -c 'create extension citext' && psql -h /var/run/postgresql -U postgres -l",
  ],
  mysql: [service("mysql", "8.0", 3306, mysqlLogin), useMysql],
  mariadb: [service("mariadb", "*", 3306, mysqlLogin), useMysql],
  valkey: [service("valkey", "9", 6379), "valkey-cli -e -h db incr a"],
  mongodb: [
    service("mongodb", "7", 27017, { MONGO_INITDB_ROOT_USERNAME: "app", MONGO_INITDB_ROOT_PASSWORD: "secret" }),
    `python3 -m venv v && v/bin/pip install pymongo &&
      v/bin/python -c 'import pymongo; pymongo.MongoClient("mongodb://app:secret@db").a.b.insert_one({})'`,
  ],
};

const dataDir = await mkdtemp(join(tmpdir(), "kody-bench-"));
const limits = serverConfigSchema.parse({}).sandbox;
const host = await createSandboxHost({ environment: process.env, dataDir, limits, log: pino({ level: "warn" }) });
const provisioner = createProvisioner({ dataDir, host });
const network = await host.openNetwork({ hosts: [], allowPublic: false });

async function timed(needs: Needs, command: string) {
  const started = performance.now();
  const provision = await provisioner.provide(needs);
  const sandbox = await provision.open({ mounts: [], network });
  const result = await sandbox.exec(command, { timeoutMs: 600_000 });
  const seconds = (performance.now() - started) / 1000;
  await sandbox.close();
  return { ...result, provision, seconds };
}

try {
  const names = process.argv.slice(2);
  console.log("| Case | Got | Cold | Warm | Proof |\n|---|---|---|---|---|");
  for (const [name, [given, proof]] of Object.entries(cases)) {
    if (names.length > 0 && !names.includes(name)) continue;
    const needs = { tools: {}, packages: [], services: [], ...given };
    const { seconds: cold, provision } = await timed(needs, "true");
    const warm: number[] = [];
    while (warm.length < WARM_RUNS) warm.push((await timed(needs, "true")).seconds);
    const median = warm.sort((a, b) => a - b)[Math.floor(WARM_RUNS / 2)] ?? 0;
    const { exitCode, output } = await timed(needs, proof);
    const got = [
      ...provision.tools.flatMap((tool) => (tool.version ? `${tool.name} ${tool.version}` : [])),
      ...provision.services.map(({ kind, version }) => `${kind} ${version}`),
      ...provision.missing.map(({ what, reason }) => `${what} ${reason}`),
    ];
    const holds = exitCode === 0 && provision.missing.length === 0;
    console.log(
      `| ${name} | ${got.join(", ")} | ${cold.toFixed(1)} s | ${median.toFixed(2)} s | ${holds ? "passed" : "FAILED"} |`,
    );
    if (!holds) {
      console.error(output.slice(-2000));
      process.exitCode = 1;
    }
  }
} finally {
  await provisioner.close();
  await host.close();
  await host.remove(dataDir);
}
