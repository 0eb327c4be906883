import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { quote } from "../../src/workspace/shell.ts";
import { exec } from "../git/origin.ts";
import { createShop, useSandboxHost } from "./shop.ts";

useSandboxHost();

/** For a long run: CASES=2000 SEED=1 npx vitest run test/workspace/like-git.test.ts */
const [numRuns, seed] = [Number(process.env.CASES ?? 6), Number(process.env.SEED ?? 13)];

const base = {
  "a.txt": "one\n",
  "out.txt": "one\n",
  "src/b.txt": "two\n",
  "src/[c] é.txt": "three\n",
  "dist/kept.js": "tracked, though ignored\n",
  ".gitignore": "dist/\n*.log\n",
};
const files = fc.constantFrom(...Object.keys(base).slice(0, -1), "-n", "web/d.txt", "dist/e", "f.log", "g.png", ".env");
const folders = fc.constantFrom("src", "web", "dist");
const paths = fc.oneof({ arbitrary: files, weight: 3 }, folders).map((path) => quote(`./${path}`));
const words = fc.constantFrom("one", "two", "uno");
const shell = (template, ...parts) => fc.tuple(...parts).map((values) => template(...values));
const place = (path) => `rm -rf ${path}; mkdir -p "$(dirname ${path})"`;

const operations = fc.oneof(
  { weight: 4, arbitrary: shell((path, word) => `${place(path)}; echo ${word} > ${path}`, paths, words) },
  shell((path) => `rm -rf ${path}`, paths),
  shell((how, from, to) => `${how} ${from} ${to}`, fc.constantFrom("mv", "git mv -k", "cp -a"), paths, paths),
  shell((path) => `chmod +x ${path}`, paths),
  shell((path, word) => `${place(path)}; ln -s ${word} ${path}`, paths, words),
  shell(
    (rule, file) => `echo ${quote(rule)} >> ${file}`,
    fc.constantFrom("a.txt", "web/", "*.txt", "!*.log", "!dist/", "/b.txt"),
    fc.constantFrom(".gitignore", "src/.gitignore", ".git/info/exclude"),
  ),
  shell(
    (rule, file) => `echo ${quote(rule)} >> ${file}`,
    fc.constantFrom("*.txt text eol=crlf", "*.png filter=git-crypt", "b.txt -text", "* text=auto"),
    fc.constantFrom(".gitattributes", "src/.gitattributes"),
  ),
  // Whether git converts a file that it staged before its attributes changed depends on the clock, so none stays staged.
  fc.constant(String.raw`printf 'crlf\r\n' > crlf.txt`),
  {
    weight: 4,
    arbitrary: shell(
      (command, path) => `git ${command} -- ${path}`,
      fc.constantFrom(
        ...["add", "add -f", "add -N", "rm -rf --cached", "rm -rf", "reset", "checkout"],
        ...["update-index --chmod=+x", "update-index --assume-unchanged", "update-index --skip-worktree"],
      ),
      paths,
    ),
  },
  fc
    .constantFrom("git add -A", "git add -A; git commit -m own", "git stash", "git reset --hard", "git switch -c other")
    .map((command) => `rm -f crlf.txt; ${command}`),
  fc.constantFrom(
    "git init web; echo x > web/x; git -C web add x; git -C web commit -m x",
    "git init web",
    // Where git would keep a staged repository that is one no more, Kody takes its files.
    "rm -rf web/.git; git ls-files -s web | grep -q '^160000.*web$' && git rm -f --cached web",
  ),
);

const describeState = `git status --porcelain; git diff --name-status $(git merge-base origin/main HEAD) HEAD
  git rev-parse main HEAD^{tree}; find . -name .git -prune -o -printf '%p %y %l\\n' -type f -executable -print | LC_ALL=C sort
  find . -name .git -prune -o -type f -exec cksum {} + | LC_ALL=C sort`;
const rewriting = fc.constantFrom(
  "git ls-files --error-unmatch out.txt && test -f a.txt && test ! -L out.txt && cp a.txt out.txt",
  "git rm -rq src",
  "git ls-files -z | xargs -0r chmod +x --; git commit -qam rewritten",
  "git checkout -q --detach; git rm -q --cached .gitignore",
);
const reading = fc.constantFrom("cmp a.txt out.txt", "git diff --quiet origin/main -- src", "test -x a.txt");

const identity = { GIT_AUTHOR_DATE: "2026-01-01T00:00Z", GIT_COMMITTER_DATE: "2026-01-01T00:00Z" };
const script = (turn) => `{ ${turn.join("\n")}\n} &>/dev/null || true`;

test(
  "Kody commits what plain git would, less what it names, and its gates see what a fresh clone would",
  async () => {
    const shop = await createShop(base);
    const person = join(shop.root, "person");
    const env = { PATH: process.env.PATH, HOME: shop.root, GIT_CONFIG_NOSYSTEM: "1", LANG: "C.UTF-8", ...identity };
    const plain = async (command) => (await exec("bash", ["-ec", command], { cwd: shop.root, env })).stdout;
    await plain("git config --global user.name Kody; git config --global user.email kody@localhost");
    const { store, clones, open } = await shop.startRun();
    let { workspace } = open();
    let count = 0;

    const turns = fc.array(fc.array(operations, { minLength: 1, maxLength: 5 }), { minLength: 1, maxLength: 3 });
    const property = fc.asyncProperty(turns, rewriting, reading, fc.nat(9), async (turns, rewrite, read, dice) => {
      const bash = async (command) => (await workspace.sandbox()).exec(command, { timeoutMs: 600_000, env: identity });
      await workspace.moveTo(shop.head);
      for (const [index, turn] of turns.entries()) {
        await bash(`${index === 0 ? "git clean -ffdxq; " : ""}${script(turn)}`);
        const checkpoint = await workspace.checkpoint();
        if (checkpoint && dice === 5 && index === turns.length - 1) {
          await workspace.close();
          ({ workspace } = open(checkpoint));
        }
      }
      const candidate = await workspace.candidate();
      const held = candidate.heldBack.map(({ path }) => path);
      const gates = [`{ ${rewrite}; } &>/dev/null`, `${describeState}; ${read} &>/dev/null`];
      if (dice < 3) clones.prepareGates();
      const [results, answer] = await Promise.all([
        clones.runGates(
          candidate,
          gates.map((command) => ({ name: "test", command })),
        ),
        plain(`rm -rf person fresh; git clone -q origin person; cd person; git switch -qc 7-work
          set +e; ${turns.map(script).join("\n")}
          git add -A --ignore-errors 2>/dev/null; set -e
          # What may be held back: secrets, ignored files, files to encrypt and repositories.
          git ls-files -z -- .env '*/.env' ':(attr:filter=git-crypt)'; git ls-files -z -ci --exclude-standard
          git ls-files -zs | sed -zn 's/^160000.*\\t//p'; find . -mindepth 2 -name .git -printf '%h\\0' | cut -zc3-
          ${held.length > 0 ? `git --literal-pathspecs reset -q ${shop.head} -- ${held.map(quote).join(" ")}` : ""}
          tree=$(git write-tree); printf '\\1%s' $tree
          git update-ref refs/heads/pushed $(git commit-tree $tree -p ${shop.head} -m pushed)
          for gate in ${gates.map(quote).join(" ")}; do
            cd ..; rm -rf fresh; git clone -qsb pushed ${person} fresh; cd fresh; git branch -q main origin/main
            printf '\\1'; bash -c "$gate" 2>&1 && printf passed || printf failed
          done`),
      ]);

      const [mayBeHeld, tree, ...verdicts] = answer.split("\x01");
      expect(mayBeHeld.split("\0")).toEqual(expect.arrayContaining(held));
      expect(candidate.tree, await store.diff(shop.head, candidate.tree)).toBe(tree);
      expect(results.map(({ output, passed }) => `${output}${passed ? "passed" : "failed"}`)).toEqual(verdicts);
      if (++count % 100 === 0) console.info(`${count} cases`);
    });
    await fc.assert(property, { numRuns, seed, endOnFailure: true });
  },
  60_000 + numRuns * 10_000,
);
