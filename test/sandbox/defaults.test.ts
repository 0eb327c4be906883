import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { remove } from "../../src/sandbox/folders.ts";
import { cargo } from "../../src/sandbox/registries/cargo.ts";
import { gradle, maven } from "../../src/sandbox/registries/jvm.ts";
import { npm } from "../../src/sandbox/registries/npm.ts";
import { pip, uv } from "../../src/sandbox/registries/python.ts";
import { put } from "./support.ts";

/** The built-in registries of a manager that is installed at `program` and gives these answers. */
async function defaultsOf(manager, program, run = async () => "") {
  const settings = await manager({ environment: {}, home: "/", find: async () => program, read: async () => "", run });
  return settings.defaults();
}
const nothing = async () => undefined;
const urls = (registries) => registries.map(({ url }) => url);

async function install(jars) {
  const root = await mkdtemp(join(tmpdir(), "kody-jars-"));
  onTestFinished(() => remove(root));
  for (const [jar, [entry, content]] of Object.entries(jars)) {
    await put(join(root, "source", entry), content);
    await put(join(root, "lib", jar), "");
    // git is the one program at hand that writes zip archives.
    const git = execa({ cwd: join(root, "source") });
    await git`git init --quiet`;
    await git`git add --all`;
    await git`git archive --format=zip --output=${join(root, "lib", jar)} ${(await git`git write-tree`).stdout}`;
  }
  return join(root, "bin/program");
}

test("pip and uv name theirs in their help", async () => {
  const help = (text) => async (_program, args) => (args.includes("--help") ? text : "");
  const ofPip = await defaultsOf(
    pip,
    "pip3",
    help("-i, --index-url <url>  Base URL (default https://index.test/simple). This"),
  );
  const ofUv = await defaultsOf(
    uv,
    "uv",
    help("--default-index <X>  The index (by default: <https://index.test/simple>) [env"),
  );
  expect(urls([...ofPip, ...ofUv])).toEqual(["https://index.test/simple", "https://index.test/simple"]);

  const visit = async (url) => ({ url, text: '<a href="https://files.test/pip-1-py3-none-any.whl#sha256=0">pip</a>' });
  expect(await ofPip[0].downloads(visit)).toContain("https://files.test/pip-1-py3-none-any.whl#sha256=0");
});

test("Cargo's is in its program, and the index names the download host", async () => {
  const found = await defaultsOf(cargo, "cargo", async (program) =>
    program === "rg" ? "sparse+https://index.test/\n" : undefined,
  );
  expect(urls(found)).toEqual(["https://index.test/"]);
  const visit = async (url) => ({
    url,
    text: url === "https://index.test/config.json" ? '{"dl": "https://files.test/{crate}"}' : "",
  });
  expect(await found[0].downloads(visit)).toEqual(["https://files.test/{crate}"]);
});

test("Maven's and Gradle's are in their jars", async () => {
  const pom = `${" ".repeat(500)}<repositories><repository><url>https://central.test/maven2</url></repository></repositories>`;
  const program = await install({
    "maven-model-builder-3.9.jar": ["org/apache/maven/model/pom-4.0.0.xml", pom],
    "plugins/gradle-dependency-management-9.jar": [
      "org/gradle/api/internal/artifacts/BaseRepositoryFactory.class",
      "\x01\x00!https://portal.test/m2\x01\x00Code",
    ],
  });
  expect(urls(await defaultsOf(maven, program))).toEqual(["https://central.test/maven2"]);
  expect(urls(await defaultsOf(gradle, program))).toEqual(["https://portal.test/m2"]);
});

test.each([
  ["https://public.test/", ["https://yarn.test"], undefined],
  ["https://mirror.test/npm/", [], "https://mirror.test/npm/"],
])(
  "with npm set to %s, Corepack's Yarn opens %j, and a Bun that publishes is told %s",
  async (registry, opened, forBun) => {
    const root = await mkdtemp(join(tmpdir(), "kody-corepack-"));
    onTestFinished(() => remove(root));
    await put(
      join(root, "lib/corepack.cjs"),
      'url: "https://yarn.test/yarn/-/yarn-{}.tgz", docs: "https://docs.test/"',
    );
    const listed = `; registry = "https://public.test/" ; overridden by user\nregistry = "${registry}"`;
    const run = async (program, args) => {
      if (program === "npm") return args.includes("--json") ? JSON.stringify({ registry }) : listed;
      return program === "rg" ? (await execa(program, args)).stdout : undefined;
    };
    const { registries, publishing } = await npm({ environment: {}, find: async () => join(root, "corepack.js"), run });
    expect([urls(registries).slice(1), publishing?.env.BUN_CONFIG_REGISTRY]).toEqual([opened, forBun]);
  },
);

test.each([undefined, "", '{"npm":[]}'])(
  "Corepack's keys reach sandboxes as the operator set them: %j",
  async (keys) => {
    const { env } = await npm({ environment: { COREPACK_INTEGRITY_KEYS: keys }, run: nothing, find: nothing });
    expect(env.COREPACK_INTEGRITY_KEYS).toBe(keys);
  },
);
