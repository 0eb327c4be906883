import { once } from "node:events";
import { dirname, join } from "node:path";
import { unlessAborted, within } from "../../deadline.ts";
import { hasCode } from "../../errors.ts";
import type { Mount, Sandbox } from "../../sandbox/types.ts";
import { quote } from "../../shell.ts";
import type { Service } from "../types.ts";
import { combine } from "./additions.ts";
import type { Database } from "./databases.ts";
import { lastWords } from "./installer.ts";
import type { Found, Means } from "./tools.ts";
import type { Addition, ProvidedService } from "./types.ts";

/** In each sandbox, the services' data and logs. */
const FOLDER = "/tmp/.services";
const START_TIMEOUT_MS = 120_000;

/** Passes the connections of `$port`'s aliases on to it. */
const FORWARD = `const net = require("node:net"), [address, port, ...others] = process.argv.slice(1);
for (const other of others) net.createServer({ allowHalfOpen: true }, (client) => {
  const server = net.connect({ host: address, port: +port, allowHalfOpen: true, noDelay: true });
  client.setNoDelay().on("error", () => server.destroy()).pipe(server).on("error", () => client.destroy()).pipe(client);
}).listen(+other, address);`;

export interface PreparedService {
  provided: ProvidedService;
  addition: Addition;
  /** Bash that returns when the service takes clients, and prints why if it does not. */
  start: string;
  /** Lines for /etc/hosts. */
  hosts: string[];
  /** Each a name under /run and the socket that it leads to. */
  sockets: [name: string, target: string][];
}

/** Bash that starts the server as `$server`, and waits for it. */
function serving({ serve, isReady = '(: <"/dev/tcp/$address/$port") 2>/dev/null' }: Database): string {
  return `PATH=$PATH:/usr/sbin; ${serve} >>"$log" 2>&1 </dev/null 3>&- &
    server=$!
    until ${isReady}; do kill -0 $server 2>/dev/null || { tail -n 5 "$log"; exit 1; }; sleep 0.02; done`;
}

/** Makes the service's data folder once, which also shows that its server runs here. Throws if it does not. */
export async function prepareService(
  { store, installer, onActivity }: Means,
  { database, server, address, index }: { database: Database; server: Found; address: string; index: number },
  service: Service,
): Promise<PreparedService> {
  const settings = database.settings(service.env);
  const version = server.version ?? "*";
  const script = `data=$prefix/data address=127.0.0.1 port=15000 socket=/tmp/socket log=/tmp/log
    PATH=$PATH:/usr/sbin; mkdir -m 700 "$data"
    ${database.create ?? ""}
    ${serving(database)}
    ${database.populate ?? ""}
    kill $server; wait $server || true
    ${database.trim ?? ""}`;
  const entry = await store.get(
    {
      name: `${service.kind}-data`,
      key: [script, settings, version, server.addition.path],
      build: (into) => installer.run({ script, env: { ...settings, version }, using: server.addition, into }),
    },
    () => onActivity(`Setting up ${database.tool.title}`),
  );

  const [port = 0, ...aliases] = service.ports;
  const data = `${FOLDER}/${service.kind}-${index}`;
  const variables = { ...settings, version, address, port, data, log: `${data}.log`, socket: `${data}.sock` };
  const start = [
    ...Object.entries(variables).map(([name, value]) => `${name}=${quote(String(value))}`),
    ...(server.addition.path ?? []).map((folder) => `PATH=${quote(folder)}:$PATH`),
    // After a restart of the sandbox the data is still there, and so are the locks of the server that was ended.
    `[ -d $data ] || { rm -rf $data.new; cp -a --reflink=auto ${entry.prefix}/data $data.new && mv $data.new $data; } || exit`,
    "rm -f $data/postmaster.pid $socket.lock /tmp/.s.PGSQL.$port.lock",
    ...aliases.slice(0, 1).map(() => {
      const forward = [process.execPath, "-e", FORWARD, address, ...service.ports.map(String)].map(quote).join(" ");
      return `${forward} >>$log 2>&1 </dev/null &`;
    }),
    serving(database),
    ...aliases.map((alias) => `until (: <"/dev/tcp/$address/${alias}") 2>/dev/null; do sleep 0.02; done`),
  ].join("\n");

  const { user, password, database: name } = settings;
  const login = { user: user || undefined, password: password || undefined, database: name || undefined };
  const socket: Record<string, string> = "statements" in settings ? { MYSQL_UNIX_PORT: variables.socket } : {};
  const usual = database.usualSocket?.(port);
  return {
    hosts: service.hosts.map((host) => `${address} ${host}`),
    sockets: usual ? [[usual.name, usual.target ?? variables.socket]] : [],
    provided: { ...service, version, login },
    addition: combine([server.addition, { entries: [entry], env: socket }]),
    start: `( ${start}\n) >${data}.said 2>&1 || echo "${database.tool.title}: $(tr '\\n' ' ' <${data}.said)" >>${FOLDER}/failed`,
  };
}

/** What leads clients to the services: their names in /etc/hosts, and their sockets in the usual places. */
export async function addresses({ store, installer }: Means, services: PreparedService[]): Promise<Addition> {
  const hosts = services.flatMap((service) => service.hosts);
  const sockets = services.flatMap((service) => service.sockets);
  if (hosts.length + sockets.length === 0) return {};
  const job = {
    script: `cd "$prefix"; { cat /etc/hosts; echo "$hosts"; } >hosts
      set -- $sockets; while [ $# -gt 0 ]; do mkdir -p "\${1%/*}"; [ -L "$1" ] || ln -s "$2" "$1"; shift 2; done`,
    env: { hosts: hosts.join("\n"), sockets: sockets.flat().join(" ") },
  };
  const entry = await store.get({ name: "addresses", key: job, build: (into) => installer.run({ ...job, into }) });
  const show = (name: string, target: string): Mount => ({ mode: "read", source: join(entry.files, name), target });
  const folders = [...new Set(sockets.map(([name]) => dirname(name)))];
  const runFolders = folders.flatMap((name) => [show(name, `/run/${name}`), show(name, `/var/run/${name}`)]);
  return { entries: [entry], mounts: [show("hosts", "/etc/hosts"), ...runFolders] };
}

/**
 * Starts the services in a sandbox, and again whenever the sandbox has been restarted. Gives what each command must
 * wait for: a notice for its output, which is empty when all are up.
 */
export function keepRunning(sandbox: Sandbox, starts: string[]): (signal?: AbortSignal) => Promise<string> {
  // It stays, so that the end of its output tells of a restart.
  const script = [
    `mkdir -p ${FOLDER}; : >${FOLDER}/failed`,
    ...starts.map((start) => `{ ${start}; } &`),
    `wait; echo "started $(cat ${FOLDER}/failed)"; read -r`,
  ].join("\n");
  let running: Promise<string> | undefined;

  async function start(): Promise<string> {
    // The repository's own variables, such as PGPORT or PGDATA, are for its clients.
    const clean = [
      "bash",
      "-c",
      'exec env -i PATH="$PATH" HOME=/tmp LANG=C.UTF-8 LD_LIBRARY_PATH="$LD_LIBRARY_PATH" bash -c "$0"',
    ];
    const stream = await sandbox.connect([...clean, script], { BASH_ENV: "" });
    const ended = once(stream, "end").then(() => {
      running = undefined;
      return ["The sandbox stopped."];
    });
    const first = await within(START_TIMEOUT_MS, Promise.race([once(stream, "data"), ended]));
    const failure =
      first === "late"
        ? "It took too long."
        : String(first[0])
            .replace(/^started/, "")
            .trim();
    return failure && `[A service did not start. ${lastWords(failure)} The logs are in ${FOLDER}.]\n`;
  }

  const ready = () => {
    running ??= start().catch((error) => {
      running = undefined;
      if (!hasCode(error, "toolchain")) throw error;
      return `[The services did not start: ${error.message}]\n`;
    });
    return running;
  };
  // Whoever runs the first command is told.
  ready().catch(() => {});
  return (signal) => (signal ? unlessAborted(ready(), signal) : ready());
}
