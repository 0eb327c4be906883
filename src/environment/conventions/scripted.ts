import { z } from "zod";
import { type Files, parseOrNothing } from "../files.ts";
import type { Stack } from "./stack.ts";

export async function detectRuby(files: Files): Promise<Stack | undefined> {
  const hasGemfile = files.has("Gemfile");
  const tests = files.paths.filter((path) => /^test\/(.*\/)?(test_[^/]*|[^/]*_test)\.rb$/.test(path));
  const hasSpecs = files.paths.some((path) => /^spec\/.*_spec\.rb$/.test(path));
  if (tests.length === 0 && !(hasGemfile && hasSpecs)) return undefined;
  const [gemfile, rakefile] = await Promise.all([files.read("Gemfile"), files.read("Rakefile")]);
  const exec = hasGemfile ? "bundle exec " : "";
  const loadAll = `ruby -Ilib -Itest -e 'Dir["test/**/{test_*,*_test}.rb"].sort.each { |file| require "./#{file}" }'`;
  const minitest = files.has("bin/rails") ? "rails test" : /TestTask/.test(rakefile) ? "rake test" : loadAll;
  return {
    tools: ["ruby"],
    setup: hasGemfile ? "bundle install" : undefined,
    test: exec + (hasGemfile && hasSpecs ? "rspec" : minitest),
    lint: files.has(".rubocop.yml") && /rubocop/.test(gemfile) ? "bundle exec rubocop" : undefined,
  };
}

const composerSchema = z.object({ scripts: z.record(z.string(), z.unknown()).catch({}) }).catch({ scripts: {} });

export async function detectPhp(files: Files): Promise<Stack | undefined> {
  if (!files.has("composer.json")) return undefined;
  const text = await files.read("composer.json");
  const { scripts } = composerSchema.parse(parseOrNothing(JSON.parse, text));
  const configures = (name: string) => [name, `${name}.dist`, name.replace(".", ".dist.")].some(files.has);
  const runner = text.includes('"pestphp/pest"') ? "pest" : configures("phpunit.xml") ? "phpunit" : undefined;
  return {
    tools: ["php", "composer"],
    setup: "composer install --no-interaction --no-progress",
    typecheck: configures("phpstan.neon") && text.includes("phpstan") ? "vendor/bin/phpstan analyse" : undefined,
    test: scripts.test ? "composer run test" : runner && `vendor/bin/${runner}`,
  };
}

/** The usual targets of a Makefile or a justfile. */
export async function detectTargets(files: Files): Promise<Stack | undefined> {
  const file = ["GNUmakefile", "Makefile", "makefile", "justfile", "Justfile"].find(files.has);
  if (!file) return undefined;
  const [text, runner] = [await files.read(file), /just/i.test(file) ? "just" : "make"];
  const target = (...names: string[]) => {
    const name = names.find((name) => new RegExp(`^${name}[ \\t]*:(?!=)`, "m").test(text));
    return name && `${runner} ${name}`;
  };
  const compiles = files.paths.some((path) => /\.(c|cc|cpp|cxx)$/.test(path));
  const test = target("test", "tests", "check");
  return test ? { tools: compiles ? ["cc", runner] : [runner], test, lint: target("lint") } : undefined;
}

/** With no tests to run, it can still be seen whether the code compiles. */
export function detectPlainMake(files: Files): Stack | undefined {
  const compiles = files.paths.some((path) => /^(src\/)?[^/]+\.(c|cc|cpp|cxx)$/.test(path));
  return compiles && ["GNUmakefile", "Makefile", "makefile"].some(files.has)
    ? { tools: ["cc", "make"], typecheck: "make" }
    : undefined;
}

export function detectAutotools(files: Files): Stack | undefined {
  if (!files.has("configure.ac") || !files.has("Makefile.am")) return undefined;
  const test =
    'out="$(mktemp -d)" && cp -a . "$out" && cd "$out" && autoreconf -fi && ./configure && make -j "$(nproc)" check';
  return { tools: ["cc", "make"], packages: ["autoconf", "automake", "libtool", "pkg-config"], test };
}
