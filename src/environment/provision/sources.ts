import { createRequire } from "node:module";
import { execa } from "execa";
import type { Mount } from "../../sandbox/types.ts";
import type { Offer } from "./catalog.ts";
import { FINAL, type Job } from "./installer.ts";

/** How one source lists a package's versions, and installs `$version` of it in `$prefix`. */
export interface Source {
  /** Tells this source's entries from those of another mirror or system. */
  identity: unknown;
  list: string;
  install: string;
  /** The variables, mounts and addresses that both scripts need. */
  job(): Promise<Omit<Job, "script">>;
}

type Named = Extract<Offer, { name: string }>;

/** mise is the conda client. It sees no config, and gets only names and versions that were checked. */
const MISE_SETTINGS = {
  MISE_NO_CONFIG: "1",
  MISE_YES: "1",
  MISE_USE_VERSIONS_HOST: "0",
  MISE_DISABLE_UPDATE_WARNING: "1",
  MISE_FETCH_REMOTE_VERSIONS_TIMEOUT: "5m",
  // The whole job is tried again.
  MISE_HTTP_RETRIES: "0",
};
const MISE = "/kody/mise/mise";

export function condaSource({ name }: Named, channel: string | undefined): Source {
  const start = `[ -x ${MISE} ] || { echo "Kody's npm package for mise is not installed on this machine"; exit ${FINAL}; }`;
  return {
    identity: channel,
    list: `${start}; ${MISE} ls-remote "conda:$name" >&3`,
    install: `${start}; ${MISE} install-into "conda:$name@$version" "$prefix"
      for program in "$prefix"/.mise-bins/*; do expose "$prefix/bin/\${program##*/}"; done
      rm -rf "$prefix"/{.mise-bins,share/doc,share/man}
      trusted=/etc/kody/ca/all.pem
      if [ -f "$prefix/ssl/cacert.pem" ] && [ -f $trusted ]; then ln -sf $trusted "$prefix/ssl/cacert.pem"; fi`,
    async job() {
      const program = findMise();
      const mounts: Mount[] = program ? [{ mode: "read", source: program, target: MISE }] : [];
      return {
        env: { ...MISE_SETTINGS, name, ...(channel && { MISE_CONDA_CHANNEL: channel }) },
        using: { mounts },
        downloadsFrom: channel ? [withoutLogin(channel)] : await defaultChannel(program),
      };
    },
  };
}

function findMise(): string | undefined {
  try {
    return createRequire(import.meta.url).resolve(`@jdxcode/mise-linux-${process.arch}/bin/mise`);
  } catch {
    return undefined; // An optional dependency, since it exists for some processors only.
  }
}

/** Like a package registry, it may have a private address inside a company. mise has it as a constant. */
async function defaultChannel(program: string | undefined): Promise<string[]> {
  if (!program) return [];
  const search = ["--no-config", "--text", "--only-matching", "https://conda\\.[a-z]+\\.org", program];
  return (await execa("rg", search, { reject: false, lines: true })).stdout;
}

export function withoutLogin(url: string): string {
  return url.replace(/\/\/[^/]*@/, "//");
}

export function npmSource({ name }: Named): Source {
  return {
    identity: undefined,
    list: `npm view "$name" versions --json | tr -d '[]", ' >&3`,
    install: `npm install --global --prefix "$prefix" --loglevel error --allow-scripts="$name" "$name@$version"
      expose "$prefix"/bin/*`,
    job: async () => ({ env: { name }, downloadsFrom: [] }),
  };
}

/** pip offers only the versions that suit the Python on PATH, which `python` identifies. */
export function pypiSource({ name }: Named, python: unknown): Source {
  return {
    identity: python,
    list: `python3 -m venv /tmp/venv; /tmp/venv/bin/pip index versions "$name" | sed -n 's/^Available versions://p' | tr -s ', ' '\\n' >&3`,
    install: `python3 -m venv "$prefix"; "$prefix/bin/pip" install --quiet "$name==$version"; expose "$prefix/bin/$name"`,
    job: async () => ({ env: { name }, downloadsFrom: [] }),
  };
}
