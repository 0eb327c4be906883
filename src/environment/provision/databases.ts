import type { ServiceKind } from "../types.ts";
import type { Tool } from "./catalog.ts";
import type { ProvidedService } from "./types.ts";

type Variables = Record<string, string>;

/** Its scripts are bash, with `$data`, `$address`, `$port`, `$socket` and its settings as variables. */
export interface Database {
  tool: Tool;
  /** The headers that its drivers compile against, which CI's machines have unasked. */
  headers?: string;
  /** From the variables of its container image. `user`, `password` and `database` are its login. */
  settings(env: Variables): Variables & ProvidedService["login"];
  /** Makes a data folder. */
  create?: string;
  serve: string;
  /** Where clients look for its Unix socket under /run, and where it is, if the server does not put it at `$socket`. */
  usualSocket?(port: number): { name: string; target?: string };
  /** Succeeds once it takes clients. Without this, an open port says so. */
  isReady?: string;
  /** Runs once, against the new data folder's server. */
  populate?: string;
  /** Drops what the server makes anew, after it has stopped. */
  trim?: string;
}

const postgres: Database = {
  tool: {
    title: "PostgreSQL",
    program: "postgres",
    offers: [{ from: "conda-forge", name: "postgresql" }],
    // Debian keeps the server off PATH.
    onHost: `server=$(command -v postgres || printf '%s\\n' /usr/lib/postgresql/*/bin/postgres | sort -V | tail -n 1)
      "$server" --version; keep PATH "$(dirname "$(realpath "$server")")"`,
  },
  headers: "libpq-dev",
  usualSocket: (port) => ({ name: `postgresql/.s.PGSQL.${port}`, target: `/tmp/.s.PGSQL.${port}` }),
  settings(env) {
    const { POSTGRES_USER, POSTGRESQL_USERNAME, POSTGRES_PASSWORD, POSTGRESQL_PASSWORD } = env;
    const user = POSTGRES_USER || POSTGRESQL_USERNAME || "postgres";
    const password = POSTGRES_PASSWORD || POSTGRESQL_PASSWORD || "";
    return {
      user,
      password,
      database: env.POSTGRES_DB || env.POSTGRESQL_DATABASE || user,
      method: env.POSTGRES_HOST_AUTH_METHOD || (password ? "md5" : "trust"),
      options: env.POSTGRES_INITDB_ARGS ?? "",
    };
  },
  // Small log segments keep the folder quick to copy. They came with version 11.
  create: `locale=$(locale -a | grep -ix 'en_US.utf-\\?8' || echo C.UTF-8)
    small=$(initdb --help | grep -o -m 1 -e --wal-segsize= || true)
    printf '%s\\n' "\${password:-none}" >/tmp/password
    printf '%s' "$options" | xargs initdb -D "$data" --username "$user" --pwfile /tmp/password --auth trust --nosync \\
      --encoding UTF8 --locale "$locale" \${small:+\${small}1}
    printf 'local all all trust\\nhost all all all %s\\nhost replication all all %s\\n' "$method" "$method" >"$data/pg_hba.conf"
    printf '%s\\n' fsync=off full_page_writes=off "timezone='UTC'" >>"$data/postgresql.conf"`,
  serve: 'postgres -D "$data" -h "$address" -p "$port" -k "$([ "$address" = 127.0.0.1 ] && echo /tmp || echo "$data")"',
  isReady:
    'grep -qs "^ready" "$data/postmaster.pid" || { [[ $version = 9.* ]] && pg_isready -q -h "$address" -p "$port"; }',
  populate: `case $database in postgres | template1) ;; *) createdb -h /tmp -p "$port" -U "$user" -- "$database" ;; esac`,
};

const sqlText = (text: string) => `'${text.replace(/[\\']/g, "\\$&")}'`;
const sqlName = (name: string) => `\`${name.replaceAll("`", "``")}\``;

/** MariaDB's image reads its own variables first, and then MySQL's. */
function mysqlSettings(env: Variables) {
  const read = (name: string) => env[`MARIADB_${name}`] || env[`MYSQL_${name}`] || "";
  const [rootPassword, database] = [read("ROOT_PASSWORD"), read("DATABASE")];
  const user = read("USER") === "root" ? "" : read("USER");
  const account = `${sqlText(user)}@'%'`;
  const statements = [
    "DELETE FROM mysql.user WHERE user = ''",
    `CREATE USER 'root'@'%' IDENTIFIED BY ${sqlText(rootPassword)}`,
    "GRANT ALL ON *.* TO 'root'@'%' WITH GRANT OPTION",
    "DROP USER IF EXISTS 'root'@'127.0.0.1', 'root'@'::1'",
    `ALTER USER 'root'@'localhost' IDENTIFIED BY ${sqlText(rootPassword)}`,
    database && `CREATE DATABASE IF NOT EXISTS ${sqlName(database)}`,
    user && `CREATE USER ${account} IDENTIFIED BY ${sqlText(read("PASSWORD"))}`,
    user && database && `GRANT ALL ON ${sqlName(database.replace(/[_%]/g, "\\$&"))}.* TO ${account}`,
  ];
  const login = user ? { user, password: read("PASSWORD") } : { user: "root", password: rootPassword };
  return { ...login, database, statements: statements.filter(Boolean).join(";\n") };
}

const MYSQL_OPTIONS = '--no-defaults --datadir="$data" --innodb-flush-log-at-trx-commit=0 --innodb-doublewrite=0';
const MYSQL_LISTEN = '--bind-address="$address" --port="$port" --socket="$socket" --skip-name-resolve --skip-log-bin';
/** The images load the time zones too. */
const populateWith = (client: string, zones: string) => `{
    if [ -d /usr/share/zoneinfo ]; then ${zones} /usr/share/zoneinfo 2>/dev/null || true; fi
    printf '%s;\\n' "$statements"
  } | ${client} --no-defaults --socket="$socket" --user=root --default-character-set=utf8mb4 mysql`;

const mysql: Database = {
  tool: {
    title: "MySQL",
    program: "mysqld",
    offers: [{ from: "conda-forge", name: "mysql" }],
    onHost: "PATH=$PATH:/usr/sbin; mysqld --version | grep -v MariaDB",
    settled: "8",
    finish: 'expose "$prefix"/bin/mysql*; rm -f "$prefix/exposed/mysql_config"',
  },
  headers: "default-libmysqlclient-dev",
  usualSocket: () => ({ name: "mysqld/mysqld.sock" }),
  settings: mysqlSettings,
  create: `mysqld ${MYSQL_OPTIONS} --initialize-insecure --loose-innodb-redo-log-capacity=8M`,
  serve: `mysqld ${MYSQL_OPTIONS} ${MYSQL_LISTEN} --loose-innodb-redo-log-capacity=8M --loose-mysqlx=0`,
  populate: populateWith("mysql", "mysql_tzinfo_to_sql"),
};

const MARIADB_BASE = '--basedir="$(dirname "$(dirname "$(command -v mariadb-install-db)")")" --innodb-log-file-size=8M';

const mariadb: Database = {
  tool: {
    title: "MariaDB",
    program: "mariadbd",
    offers: [{ from: "Debian", names: ["mariadb-server", "mariadb-client"] }],
    onHost: "PATH=$PATH:/usr/sbin; mariadbd --version",
    finish: 'expose "$prefix/usr/sbin/mariadbd"',
  },
  headers: "libmariadb-dev-compat",
  usualSocket: () => ({ name: "mysqld/mysqld.sock" }),
  settings: mysqlSettings,
  create: `mariadb-install-db ${MYSQL_OPTIONS} ${MARIADB_BASE} --auth-root-authentication-method=normal --skip-test-db --skip-name-resolve`,
  serve: `mariadbd ${MYSQL_OPTIONS} ${MARIADB_BASE} ${MYSQL_LISTEN} --character-set-server=utf8mb4`,
  populate: populateWith("mariadb", "mariadb-tzinfo-to-sql"),
};

const keyValueStore = (title: string, name: string): Database => ({
  tool: { title, program: name, offers: [{ from: "conda-forge", name }] },
  settings: (env) => ({ password: env.VALKEY_PASSWORD || env.REDIS_PASSWORD || "" }),
  serve: `${name} --dir "$data" --bind "$address" --port "$port" --save '' --requirepass "$password"`,
});

/** conda-forge has no client for MongoDB, so its one command goes over the wire, as an OP_MSG in BSON. */
function createUserMessage(user: string, password: string): string {
  const int32 = (value: number) => Buffer.from(Int32Array.of(value).buffer);
  const sized = (...parts: Buffer[]) => Buffer.concat([int32(Buffer.concat(parts).length + 4), ...parts]);
  const text = (name: string, value: string) =>
    Buffer.concat([Buffer.from(`\x02${name}\0`), int32(Buffer.byteLength(value) + 1), Buffer.from(`${value}\0`)]);
  const document = (...fields: Buffer[]) => sized(...fields, Buffer.of(0));
  const roles = Buffer.concat([Buffer.from("\x04roles\0"), document(text("0", "root"))]);
  const command = document(text("createUser", user), text("pwd", password), roles, text("$db", "admin"));
  return sized(int32(1), int32(0), int32(2013), int32(0), Buffer.of(0), command).toString("base64");
}

const mongodb: Database = {
  tool: { title: "MongoDB", program: "mongod", offers: [{ from: "conda-forge", name: "mongodb" }] },
  settings({ MONGO_INITDB_ROOT_USERNAME: user = "", MONGO_INITDB_ROOT_PASSWORD: password = "" }) {
    return { user, password, message: user && password && createUserMessage(user, password) };
  },
  serve: `mongod --dbpath "$data" --bind_ip "$address" --port "$port" --nounixsocket --wiredTigerCacheSizeGB 0.5 \${message:+--auth}`,
  populate: `if [ -n "$message" ]; then
      exec 4<>"/dev/tcp/$address/$port"; base64 -d <<<"$message" >&4
      dd bs=4096 count=1 status=none <&4 >/tmp/reply; if grep -a errmsg /tmp/reply; then exit 1; fi
    fi`,
  trim: 'rm -rf "$data"/{journal,diagnostic.data}',
};

export const databases: Record<ServiceKind, Database> = {
  postgres,
  mysql,
  mariadb,
  redis: keyValueStore("Redis", "redis-server"),
  valkey: keyValueStore("Valkey", "valkey-server"),
  mongodb,
};
