import { join } from "node:path";
import { expect, test } from "vitest";
import { hostForTest, patient, put } from "./support.ts";

const withPrograms = (programs) =>
  hostForTest(async (root) => {
    const bin = join(root, "home/.asdf/shims");
    for (const [name, body] of Object.entries(programs)) await put(join(bin, name), `#!/bin/sh\n${body}\n`, 0o755);
    return { environment: { PATH: `${bin}:/usr/bin:/bin` } };
  });

test("pnpm and Yarn come through Corepack, which is kept from editing package.json", async () => {
  const { host } = await withPrograms({ corepack: 'echo "$COREPACK_ENABLE_AUTO_PIN $*"', yarn: "echo own" });
  expect(await host.toolchains.has("pnpm")).toBe(true);
  const sandbox = await host.open({ mounts: [] });
  expect((await sandbox.exec("/etc/kody/bin/pnpm install; yarn", patient)).output).toBe("0 pnpm install\nown\n");

  const commitYarn = `echo 'console.log("committed", process.argv[2])' > y.cjs; printf 'yarnPath: "y.cjs"\\r\\n' > .yarnrc.yml`;
  const script = `PATH=/etc/kody/bin:$PATH; yarn a; ${commitYarn}; mkdir deep; cd deep; yarn b`;
  expect((await sandbox.exec(script, patient)).output).toBe("0 yarn a\ncommitted b\n");
});

test("bun and bunx share one install", async () => {
  const npm = `echo installing; mkdir -p $4/bin; ln -s /bin/echo $4/bin/bun; ln -s /bin/echo $4/bin/bunx`;
  const { host } = await withPrograms({ npm: `[ $1 = install ] || exit; ${npm}` });
  const sandbox = await host.open({ mounts: [] });
  const { output } = await sandbox.exec("PATH=/etc/kody/bin:$PATH; bun a; bunx b", patient);
  expect(output).toBe("installing\na\nb\n");
});

test("a Python package manager is installed once, outside the project, and a failed install is tried again", async () => {
  const pip = `[ -e /tmp/online ] || exit 9; echo installing; printf '#!/bin/sh\\necho $PWD "$@"' > \${0%/*}/$3; chmod +x \${0%/*}/$3`;
  const { host } = await withPrograms({
    python3: "mkdir -p $3/bin; cp $(dirname $0)/fake-pip $3/bin/pip",
    "fake-pip": pip,
  });
  expect(await host.toolchains.has("uv")).toBe(true);
  const sandbox = await host.open({ mounts: [] });
  const script = "PATH=/etc/kody/bin:$PATH; uv sync; echo $?; touch /tmp/online; uv sync; uv run; ls -A";
  expect((await sandbox.exec(script, patient)).output).toBe("9\ninstalling\n/workspace sync\n/workspace run\n");
});
