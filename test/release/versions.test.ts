import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { fillIn } from "../../src/steps/release/commands.ts";
import { isPrerelease, nextVersion, releasesBefore, tagPrefixOf } from "../../src/steps/release/version.ts";
import { readVersion, writeVersion } from "../../src/steps/release/version-files.ts";

const filesOf = (texts) => ({ paths: Object.keys(texts), read: async (path) => texts[path] });
const each = (texts, change) => Object.fromEntries(Object.entries(texts).map(([path, text]) => [path, change(text)]));

/** In these projects `§` stands wherever the version must change. Each also has 1.2.3 where it must not. */
const projects = {
  npm: {
    "package.json": '{\n\t"config": {"version": "1.2.3"},\n\t"version" : "§",\n\t"dependencies": {"a": "1.2.3"}\n}',
    "package-lock.json":
      '{\n  "version": "§",\n  "packages": {\n    "node_modules/a": { "version": "1.2.3" },\n    "": { "version": "§" }\n  }\n}\n',
    "npm-shrinkwrap.json": '{ "version": "§", "dependencies": { "a": { "version": "1.2.3" } } }\n',
  },
  uv: {
    "pyproject.toml":
      '# version = "1.2.3"\n[tool.x]\nversion = "1.2.3"\n\n[project]\nname = "My_Shop"\ndescription = """\nversion = "1.2.3"\n"""\nversion=\'§\'  # ours\n',
    "uv.lock":
      'version = 1\n\n[[package]]\nname = "a"\nversion = "1.2.3"\nsource = { registry = "x" }\n\n[[package]]\nname = "my-shop"\nversion = "§"\nsource = { editable = "." }\n',
  },
  poetry: {
    "pyproject.toml":
      '[tool.poetry]\nname = "shop"\nversion = "§"\n[tool.poetry.dependencies]\na = { version = "1.2.3" }\n',
  },
  crate: {
    "Cargo.toml": '[package]\nname = "shop"\nversion = "§"\n\n[dependencies.a]\nversion = "1.2.3"\n',
    "Cargo.lock":
      '[[package]]\nname = "shop"\nversion = "0.9.0"\nsource = "registry+x"\n\n[[package]]\nname = "shop"\nversion = "§"\ndependencies = ["shop 0.9.0"]\n',
  },
  workspace: {
    "Cargo.toml":
      '[workspace]\nmembers = ["core", "cli", "tool"]\npackage.version = "§"\n[workspace.dependencies]\ncore = { path = "core", version = "=§" }\ntool = { path = "tool", version = "1.2.3" }\n',
    "core/Cargo.toml": '[package]\nname = "core"\nversion.workspace = true\n',
    "cli/Cargo.toml":
      '[package]\nname = "cli"\nversion = { workspace = true }\n[target.\'cfg(unix)\'.dependencies]\nbase = { package = "core", path = "../core", version = "§" }\n',
    "tool/Cargo.toml": '[package]\nname = "tool"\nversion = "1.2.3"\n',
    "tool/data/Cargo.toml": "not [ toml",
    "apart/Cargo.toml": '[workspace]\n[package]\nname = "tool"\nversion.workspace = true\n',
    "Cargo.lock":
      '[[package]]\nname = "cli"\nversion = "§"\ndependencies = ["core §"]\n[[package]]\nname = "core"\nversion = "§"\n[[package]]\nname = "tool"\nversion = "1.2.3"\n',
  },
  "npm and Cargo": { "package.json": '{"version":"§"}', "Cargo.toml": '[package]\nname = "a"\nversion = "§"' },
  "Python with npm tools": { "package.json": '{"private":true}', "pyproject.toml": '[project]\nversion = "§"' },
};

describe("version files", () => {
  test.each(Object.entries(projects))("of %s change in their version and in no other byte", (_name, project) => {
    const number = fc.nat(2000);
    const version = fc.oneof(
      fc.constant("1.2.3"),
      fc.tuple(number, number, number).map((parts) => parts.join(".")),
    );
    const property = fc.asyncProperty(
      ...[
        version,
        fc.constantFrom("patch", "minor", "major"),
        fc.constantFrom("", "\uFEFF"),
        fc.constantFrom("\n", "\r\n"),
      ],
      async (current, bump, bom, eol) => {
        const at = (version) => each(project, (text) => bom + text.replaceAll("§", version).replaceAll("\n", eol));
        const next = nextVersion(current, bump);
        expect(await readVersion(filesOf(at(current)), undefined)).toBe(current);
        expect({ ...at(current), ...(await writeVersion(filesOf(at(current)), undefined, next)) }).toEqual(at(next));
      },
    );
    return fc.assert(property, { seed: 1, numRuns: 25 });
  });

  test("can be listed, with a workspace's lockfile and a bare version among them", async () => {
    const project = {
      "packages/a/package.json": '{"version":"§"}',
      "package.json": '{"version":"9.0.0"}',
      "package-lock.json": '{"version":"9.0.0","packages":{"":{"version":"9.0.0"},"packages/a":{"version":"§"}}}',
      VERSION: "v§\r\n",
    };
    const at = (version) => each(project, (text) => text.replaceAll("§", version));
    const changed = await writeVersion(filesOf(at("1.0.0")), ["./packages/a/package.json", "VERSION"], "1.1.0");
    expect({ ...at("1.0.0"), ...changed }).toEqual(at("1.1.0"));
  });

  test.each([
    [{}, undefined, /No package.json, pyproject.toml or Cargo.toml/],
    [{ "pyproject.toml": '[project]\ndynamic = ["version"]' }, undefined, /states a version/],
    [
      { "package.json": '{"version":"0.0.0"}', "Cargo.toml": '[package]\nversion = "1.4.0"' },
      undefined,
      /0.0.0, but .* 1.4.0/,
    ],
    [{ "package.json": '{\n"version": }' }, undefined, /package.json` cannot be read.*line 2/],
    [{ "Cargo.toml": "[package" }, undefined, /Cargo.toml` cannot be read/],
    [{ "package.json": '{"version":"1.0.0; echo hi"}' }, undefined, /not one such as 1.2.3/],
    [{}, ["app.json"], /`app.json` does not exist/],
    [{ "a.json": "{}" }, ["a.json"], /states no version/],
    [{ a: "1.0.0", b: "3.0.0" }, ["a", "b"], /`b` is at 3.0.0, and would go back/],
  ])("%j with %j are refused", async (texts, configured, message) => {
    await expect(writeVersion(filesOf(texts), configured, "2.0.0")).rejects.toThrow(message);
  });
});

test.each([
  ["1.2.3", "patch", "1.2.4"],
  ["1.9.3", "minor", "1.10.0"],
  ["0.2.3", "major", "1.0.0"],
  ["1.2.0-rc.1+5", "patch", "1.2.1"],
  ["1.2rc1", "minor", "1.3.0"],
  ["2026.01.3.dev0", "patch", "2026.1.4"],
])("%s, one %s on, is %s", (current, bump, next) => {
  expect(nextVersion(current, bump)).toBe(next);
});

test("earlier releases go by number, without prereleases and other tags", () => {
  const tags = ["v1.9.0", "v1.10.0", "v1.11.0-rc.1", "v2.0.0", "v1", "vendor"];
  expect(releasesBefore(tags, { version: "1.11.0", tagPrefix: "v" })).toEqual(["v1.10.0", "v1.9.0"]);
  expect(["1.0.0", "1.0.0+a", "1.0.post1", "1.0.0-a", "1.0b2"].filter(isPrerelease)).toEqual(["1.0.0-a", "1.0b2"]);
});

test("a variable is filled in only where that cannot change what the command means", () => {
  const command = "say 'v$VERSION' $VERSION_X \\$VERSION $A$VERSION \"$DEPLOY_PR_URL\"";
  const filled = "say 'v1.2.3' $VERSION_X \\$VERSION $A$VERSION";
  expect(fillIn(command, { VERSION: "1.2.3", DEPLOY_PR_URL: "http://a/b" })).toBe(`${filled} "http://a/b"`);
  for (const DEPLOY_PR_URL of ["", "a b", "a;b", "$(a)", "`a`", 'a"', "a'", "a\nb", "-a"]) {
    expect(fillIn(command, { VERSION: "1.2.3", DEPLOY_PR_URL })).toBe(`${filled} "$DEPLOY_PR_URL"`);
  }
});

test.each([
  [[], "v", []],
  [["1.2.2", "1.2.3", "nightly"], "", ["1.2.3", "1.2.2"]],
  [["v1.1.0", "1.2.3"], "", ["1.2.3", "v1.1.0"]],
  [["1.2.3", "v1.2.3"], "v", ["1.2.3", "v1.2.3"]],
  [["shop@1.2.3", "shop-cli@1.2.3", "docs@9.0.0"], "shop@", ["shop@1.2.3"]],
  [["release-1.2", "release-1.1.9"], "release-", ["release-1.2", "release-1.1.9"]],
  [["s3-v1.2.3", "s3-v1.2.4-rc.1"], "s3-v", ["s3-v1.2.3"]],
])("after the tags %j, the next one opens with %j, and %j have shipped", (tags, tagPrefix, shipped) => {
  expect(tagPrefixOf(tags, "1.2.3")).toBe(tagPrefix);
  expect(releasesBefore(tags, { version: "1.3.0", tagPrefix })).toEqual(shipped);
});
