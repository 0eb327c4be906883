import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { namesIn } from "../../git/folders.ts";
import type { Mount } from "../../sandbox/types.ts";
import { FINAL, type Job } from "./installer.ts";
import { type Source, withoutLogin } from "./sources.ts";
import type { Recipe } from "./store.ts";
import type { Entry } from "./types.ts";

/** The host's package database, and the folder with its sources and their keys. */
export interface AptSystem {
  status: string;
  settings: string;
}

export const HOST_APT: AptSystem = { status: "/var/lib/dpkg/status", settings: "/etc/apt" };

/** Ubuntu's names, which workflows use, for what Debian calls otherwise. */
const DEBIAN_NAMES: Record<string, string> = {
  "libmysqlclient-dev": "default-libmysqlclient-dev",
  "mysql-client": "default-mysql-client",
  "chromium-browser": "chromium",
  "chromium-chromedriver": "chromium-driver",
  firefox: "firefox-esr",
  "libjpeg-turbo8-dev": "libjpeg-dev",
  "libjpeg8-dev": "libjpeg-dev",
};

/** apt with the host's sources, keys and installed packages, and with its own files in /tmp. A source may be down. */
const START_APT = `command -v apt-get >/dev/null && [ -f /kody/dpkg-status ] ||
  { echo "Kody's machine does not run Debian or Ubuntu"; exit ${FINAL}; }
mkdir -p /tmp/apt/{lists/partial,archives/partial,etc/{apt.conf.d,preferences.d,sources.list.d,trusted.gpg.d}}
for file in /kody/apt/{sources.list,trusted.gpg,preferences,{sources.list,trusted.gpg,preferences}.d/*}; do
  if [ -r "$file" ]; then cp "$file" "/tmp/apt/etc/\${file#/kody/apt/}"; fi
done
find /tmp/apt/etc -type f -path '*/sources.list*' -exec sed -i 's#/etc/apt/#/kody/apt/#g' {} +
export APT_CONFIG=/tmp/apt/config
echo 'Dir::Etc "/tmp/apt/etc"; Dir::State "/tmp/apt"; Dir::State::status "/kody/dpkg-status"; Dir::Cache "/tmp/apt";
  Acquire::Languages "none"; APT::Install-Recommends "false"; APT::Cmd::Pattern-Only "true";' >$APT_CONFIG
apt-get update -qq || true
[[ $(apt-cache policy dpkg) = *://* ]] || { echo "apt could not read its sources"; exit 1; }`;

/**
 * Unpacks `$names`, and what they need beyond the host's packages, into `$prefix`. A package's own script would need
 * root, so it runs with nothing on PATH but a recorder of its alternatives, and this makes the caches that matter most.
 */
const UNPACK = `apt-get install -qq --yes --download-only $names
mkdir -p "$prefix"/{usr,etc} /tmp/recorder; : >/tmp/alternatives
printf '#!/bin/sh\\necho "$*" >>/tmp/alternatives\\n' | install -m 755 /dev/stdin /tmp/recorder/update-alternatives
for package in /tmp/apt/archives/*.deb; do
  dpkg-deb --extract "$package" "$prefix"
  script=$(dpkg-deb --info "$package" postinst 2>/dev/null) || continue
  if [[ $script = *update-alternatives* ]]; then
    timeout 10 env -i PATH=/tmp/recorder "$BASH" -c "set() { :; }; .() { :; }; $script" postinst configure &>/dev/null 3>&- || true
  fi
done
cd "$prefix"
for folder in bin sbin lib lib32 lib64; do
  if [ -d $folder ] && [ ! -L $folder ]; then cp -al $folder usr/; fi; rm -rf $folder
done
rm -rf usr/share/{doc,man,info}
{ grep -oE -- '--(install|slave) /usr/\\S+ \\S+ /\\S+' /tmp/alternatives || true; } | while read -r _ name _ target; do
  if [ ! -e "$name" ] && [ -e ".$target" ]; then mkdir -p ".\${name%/*}"; ln -sfn "$prefix$target" ".$name"; fi
done
for module in usr/share/php[0-9]*-*/*/*.ini; do
  series=\${module#usr/share/php}; settings=etc/php/\${series%%-*}/cli/conf.d
  mkdir -p $settings; cp "$module" "$settings/$(sed -n 's/^; *priority=//p' "$module" | grep . || echo 20)-\${module##*/}"
done
find usr -xtype l -printf '%p %l\\n' | while read -r name target; do
  target=$(realpath -ms "$([[ $target = /* ]] || echo "/\${name%/*}/")$target")
  if [ -e ".$target" ]; then ln -sfn "$prefix$target" "$name"; elif [ -e "$target" ]; then ln -sfn "$target" "$name"; fi
done
/sbin/ldconfig -X -C etc/ld.so.cache "$prefix"/usr/lib/*-linux-gnu /usr/local/lib 2>/dev/null || true
for plugins in "$prefix"/usr/lib/*/graphviz/; do
  GVBINDIR=$plugins LD_LIBRARY_PATH=$plugins..:$prefix/usr/lib usr/bin/dot -c || true
done
if [ -z "$isOverlaid" ]; then find usr -name '*.pc' -type f -exec sed -i "s#=/usr#=$prefix/usr#" {} +; fi`;

/** Each that apt cannot install beside those before it is left out, and answered. */
const KEEP_INSTALLABLE = `can() { apt-get install --simulate "$@" >/dev/null 2>&1; }
if ! can $names; then
  kept=
  for pair in $spellings; do
    for name in \${pair//,/ } ""; do if [ -n "$name" ] && can $kept $name; then kept+=" $name"; break; fi; done
    if [ -z "$name" ]; then echo "\${pair%%,*}" >&3; fi
  done
  names=$kept
fi`;

/** Debian's packages, as layers that lie over the host's /usr and /etc. */
export class Debian {
  readonly #system: AptSystem;
  readonly #isOverlaid: boolean;
  #installed: { stamp: string; names: Promise<Set<string>> } | undefined;

  constructor(system: AptSystem, isOverlaid: boolean) {
    this.#system = system;
    this.#isOverlaid = isOverlaid;
  }

  /** Changes when the host's packages do, and with them what a layer must hold. Empty on another kind of system. */
  async stamp(): Promise<string> {
    const stats = await stat(this.#system.status).catch(() => undefined);
    return stats ? `${stats.size} ${stats.mtimeMs}` : "";
  }

  async notOnHost(names: readonly string[]): Promise<string[]> {
    if (names.length === 0) return [];
    const stamp = await this.stamp();
    if (this.#installed?.stamp !== stamp) this.#installed = { stamp, names: this.#readInstalled() };
    const installed = await this.#installed.names;
    return names.filter((name) => !installed.has(name));
  }

  /** The layer's notes are the names that could not be had. */
  async layer(names: readonly string[], run: (job: Job) => Promise<string[]>): Promise<Recipe> {
    const script = [START_APT, KEEP_INSTALLABLE, UNPACK].join("\n");
    const spellings = names.map((name) => [name, DEBIAN_NAMES[name] ?? name.replace(/t64$/, "")].join(",")).join(" ");
    const build = async (into: Entry) => {
      const job = await this.#job(names);
      return run({ ...job, script, env: { ...job.env, spellings }, into });
    };
    return { name: "packages", key: [script, names, this.#isOverlaid, await this.stamp()], build };
  }

  /** For a tool, of which a release of Debian has one version. */
  async source(names: readonly string[]): Promise<Source> {
    const version = `sed -nE 's/^ *Candidate: ([0-9]+:)?([0-9]+(\\.[0-9]+)*).*/\\2/p'`;
    return {
      identity: [this.#isOverlaid, await this.stamp()],
      list: `${START_APT}\napt-cache policy "\${names%% *}" | ${version} >&3`,
      install: `${START_APT}\n${UNPACK}`,
      job: () => this.#job(names),
    };
  }

  async #job(names: readonly string[]): Promise<Omit<Job, "script">> {
    const { status, settings } = this.#system;
    const parts = join(settings, "sources.list.d");
    const files = [join(settings, "sources.list"), ...(await namesIn(parts)).map((name) => join(parts, name))];
    const sources = (await Promise.all(files.map((file) => readFile(file, "utf8").catch(() => "")))).join("\n");
    const mounts: Mount[] = [
      { mode: "read", source: status, target: "/kody/dpkg-status" },
      { mode: "read", source: settings, target: "/kody/apt" },
    ];
    return {
      env: { names: names.join(" "), isOverlaid: this.#isOverlaid ? "yes" : "" },
      using: { mounts: (await this.stamp()) ? mounts : [] },
      downloadsFrom: (sources.replace(/#.*/g, "").match(/https?:\/\/\S+/g) ?? []).map(withoutLogin),
    };
  }

  async #readInstalled(): Promise<Set<string>> {
    const text = await readFile(this.#system.status, "utf8").catch(() => "");
    const installed = text.split("\n\n").filter((record) => /^Status: \w+ ok installed$/m.test(record));
    return new Set(installed.flatMap((record) => /^Package: (\S+)/m.exec(record)?.[1] ?? []));
  }
}
