import { serviceOf } from "./containers.ts";
import { requirementsFile } from "./conventions/python.ts";
import type { Files } from "./files.ts";
import { type Findings, noFindings, variablesFrom } from "./findings.ts";
import type { ServiceKind } from "./types.ts";

const MAX_TESTS_READ = 60;
const MAX_TEST_LENGTH = 200_000;

interface Login {
  user: string;
  password: string;
  database: string;
}

interface Database {
  /** Finds a driver in a manifest. */
  driver: RegExp;
  /** Finds the database in a test. */
  mention: RegExp;
  scheme: string;
  /** Its name within that of a variable. */
  word: string;
  usual: Login;
  /** The variables of its container image. */
  image(login: Login): Record<string, string>;
}

const databases: Partial<Record<ServiceKind, Database>> = {
  postgres: {
    driver:
      /["'](pg|postgres|pg-promise)["']|psycopg|asyncpg|pg8000|lib\/pq|jackc\/pgx|^(tokio-)?postgres *=|org\.postgresql/m,
    mention: /postgres|psycopg|asyncpg|["']pg["']|lib\/pq|jackc\/pgx/i,
    scheme: "postgres(?:ql)?",
    word: "POSTGRES(QL)?|PGX?",
    usual: { user: "postgres", password: "", database: "postgres" },
    image: ({ user, password, database }) => ({
      ...{ POSTGRES_USER: user, POSTGRES_PASSWORD: password, POSTGRES_DB: database },
      POSTGRES_HOST_AUTH_METHOD: "trust",
    }),
  },
  mysql: {
    driver: /["']mysql2?["']|mysqlclient|pymysql|aiomysql|go-sql-driver\/mysql|^mysql(_async)? *=|mysql-connector/im,
    mention: /mysql/i,
    scheme: "mysql",
    word: "MYSQL",
    usual: { user: "root", password: "", database: "test" },
    image: ({ user, password, database }) => ({
      MYSQL_DATABASE: database,
      ...(user === "root" ? { MYSQL_ROOT_PASSWORD: password } : { MYSQL_USER: user, MYSQL_PASSWORD: password }),
    }),
  },
  redis: {
    driver: /["'](io)?redis["'<>=~[]|^redis\b|go-redis|redigo|rueidis|>(jedis|lettuce-core)</m,
    mention: /redis/i,
    scheme: "redis",
    word: "REDIS",
    usual: { user: "", password: "", database: "0" },
    image: () => ({}),
  },
  mongodb: {
    driver: /["']mongo(db|ose)["']|pymongo|mongo-driver|^mongodb *=|mongodb-driver/m,
    mention: /mongo/i,
    scheme: "mongodb",
    word: "MONGO(DB)?",
    usual: { user: "", password: "", database: "test" },
    image: () => ({}),
  },
};

const isTest = (path: string) =>
  /(^|\/)(tests?|specs?|__tests__)\/|[._](test|spec)\.\w+$|(^|\/)(conftest|tests?|test_\w+)\.\w+$/.test(path) &&
  /\.([cm]?[jt]s|py|go|rs|java|kt|rb|php|properties)$/.test(path);
const connects = (path: string) => /conf|setting|setup|helper|util|common|db|database|main/i.test(path);
/** How the usual languages read a variable. */
const readsVariable =
  /(?:env(?:iron)?|ENV|env::var|LookupEnv)(?:\.get|\.fetch)?(?:[([]["']|\.)([A-Z][A-Z\d_]{3,60})\b/g;

/**
 * The databases whose driver a manifest names and whose name the tests use, for a repository that says nowhere how its
 * tests are run. Each takes the login of an address on `localhost` in the tests, and fills the variables that they read.
 */
export async function findTestedDatabases(files: Files, manifests: string[], off: string[]): Promise<Findings> {
  const found = noFindings();
  const lists = files.paths.filter((path) => requirementsFile.test(path));
  const declared = (await Promise.all([...manifests, ...lists, "setup.cfg", "tox.ini"].map(files.read))).join("\n");
  const used = Object.entries(databases).filter(([kind, { driver }]) => !off.includes(kind) && driver.test(declared));
  if (used.length === 0) return found;

  const paths = files.paths.filter(isTest).sort((a, b) => Number(connects(b)) - Number(connects(a)));
  const tests = await Promise.all(
    paths
      .slice(0, MAX_TESTS_READ)
      .map(async (file) => ({ file, text: (await files.read(file)).slice(0, MAX_TEST_LENGTH) })),
  );
  const variables = new Set(
    tests.flatMap(({ text }) => [...text.matchAll(readsVariable)].map(([, name = ""]) => name)),
  );
  for (const [kind, { mention, scheme, word, usual, image }] of used) {
    const address = new RegExp(
      String.raw`\b${scheme}(?:\+\w+)?://(?:(\w+)(?::([\w-]*))?@)?(?:localhost|127\.0\.0\.1)(?::(\d+))?(?:/([\w-]+))?`,
      "g",
    );
    const test = tests.find(({ text }) => text.match(address)) ?? tests.find(({ text }) => mention.test(text));
    if (!test) continue;
    const [, user = usual.user, password = "", port, database = usual.database] =
      mostCommon(tests.flatMap(({ text }) => [...text.matchAll(address)])) ?? [];
    const login = usual.user ? { user, password, database } : { ...usual, database };
    const service = serviceOf(kind, { ports: port ? [`${port}:0`] : [], env: image(login) });
    if (!service) continue;

    const origin = { file: test.file };
    const isOnlySql = usual.user !== "" && used.filter(([, other]) => other.usual.user).length === 1;
    const asksForAddress = new RegExp(
      `(^|_)(${word}${isOnlySql ? "|DATABASE|DB" : ""})_(\\w+_)?(UR[LI]|DSN|CONN(ECTION)?_STR(ING)?)$`,
    );
    const url = urlOf(kind, login, service.ports[0], test.file.endsWith(".go"));
    const env = Object.fromEntries(
      [...variables].filter((name) => asksForAddress.test(name)).map((name) => [name, url]),
    );
    // Its clients would log in as the sandbox's user, whom it does not know.
    if (kind === "postgres") Object.assign(env, { PGUSER: user, PGDATABASE: database });
    found.services.push({ ...service, origin });
    found.env.push(...variablesFrom(env, origin));
  }
  return found;
}

/** Tests also hold addresses that are meant to fail. */
function mostCommon(matches: RegExpExecArray[]): RegExpExecArray | undefined {
  const counts = new Map<string, number>();
  for (const [text] of matches) counts.set(text, (counts.get(text) ?? 0) + 1);
  return matches.toSorted(([a], [b]) => (counts.get(b) ?? 0) - (counts.get(a) ?? 0))[0];
}

/** Go's drivers have their own form for MySQL, and ask PostgreSQL for TLS unless they are told not to. */
function urlOf(kind: string, { user, password, database }: Login, port: number | undefined, isGo: boolean): string {
  const login = user && `${user}${password && `:${password}`}@`;
  if (isGo && kind === "mysql") return `${login}tcp(localhost:${port})/${database}?parseTime=true`;
  const scheme = kind === "postgres" ? "postgresql" : kind;
  return `${scheme}://${login}localhost:${port}/${database}${isGo && kind === "postgres" ? "?sslmode=disable" : ""}`;
}
