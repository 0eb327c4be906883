import { existsSync } from "node:fs";
import { chmod, copyFile, lstat, mkdir, readdir, readlink, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { packagePath } from "../paths.ts";
import { contains } from "./folders.ts";
import { NAME_SERVER } from "./protocol.ts";
import { STAND_IN_FOLDER, standIns } from "./stand-ins.ts";
import { type HostToolchains, resolvePath, SYSTEM_FOLDERS } from "./toolchains.ts";
import { HOME_PATH, type Mount } from "./types.ts";

export const GUEST_PATH = "/etc/kody/guest.cjs";
/** The user and group id that programs see. */
export const INNER_USER = 1000;

/** All that a sandbox gets of the host's /etc. Files are copied, as each mount adds to every start. */
const ETC_ALLOWED = [
  ..."alternatives fonts ld.so.cache localtime timezone os-release debian_version locale.alias".split(" "),
  ..."mime.types protocols services ssl/certs ssl/cert.pem ssl/openssl.cnf crypto-policies".split(" "),
  ..."pki/ca-trust pki/java pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf ca-certificates/extracted".split(" "),
  ..."maven/m2.conf maven/logging/simplelogger.properties".split(" "),
];
const ETC_ALLOWED_PATTERN = /^(java(-.*)?|php|R)$/;

const ETC_WRITTEN = {
  passwd: `root:x:0:0::/root:/bin/bash\nkody:x:${INNER_USER}:${INNER_USER}::${HOME_PATH}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n`,
  group: `root:x:0:\nkody:x:${INNER_USER}:\nnogroup:x:65534:\n`,
  hosts: "127.0.0.1 localhost sandbox\n::1 ip6-localhost\n",
  "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
  // The first answer may have to wait until the registries have named their download hosts.
  "resolv.conf": `nameserver ${NAME_SERVER}\noptions timeout:30 attempts:1\n`,
  // What the host mounts belongs to another user, and many test suites make commits.
  gitconfig: "[safe]\n\tdirectory = *\n[user]\n\tname = Kody\n\temail = kody@localhost\n",
  "kody/empty": "",
};

const HOME_BINS = [".local/bin", "go/bin", ".cargo/bin"];

/** What every sandbox has in common. */
export interface SystemView {
  /** bubblewrap's arguments for the links at the root, such as /bin to usr/bin. */
  links: string[];
  programLinks: HostToolchains["links"];
  mounts: Mount[];
  env: Record<string, string>;
  /** The host folder that is /etc. */
  etc: string;
  /** Shown in place of a hidden file. */
  emptyFile: string;
}

/** Writes a file that sandboxes can read, whatever the umask. */
export async function publish(
  etc: string,
  name: string,
  content: string | Buffer | { copyOf: string },
  mode = 0o644,
): Promise<void> {
  const path = join(etc, name);
  await makeReadableFolder(etc, dirname(path));
  await (typeof content === "string" || Buffer.isBuffer(content)
    ? writeFile(path, content)
    : copyFile(content.copyOf, path));
  await chmod(path, mode);
}

async function makeReadableFolder(etc: string, path: string): Promise<void> {
  await mkdir(path, { recursive: true });
  for (let folder = path; contains(etc, folder); folder = dirname(folder)) await chmod(folder, 0o755);
}

/** A sandbox's /etc is read-only by the time that bubblewrap would make a place in it for a mount. */
export async function makeMountPoint({ etc, mounts }: SystemView, { source, target }: Mount): Promise<void> {
  if (!target.startsWith("/etc/") || mounts.some((shown) => shown.target !== "/etc" && contains(shown.target, target)))
    return;
  const name = target.slice("/etc/".length);
  if (existsSync(join(etc, name))) return;
  await ((await stat(source)).isDirectory() ? makeReadableFolder(etc, join(etc, name)) : publish(etc, name, ""));
}

export async function buildSystemView(etc: string, toolchains: HostToolchains): Promise<SystemView> {
  const links: string[] = [];
  const mounts: Mount[] = [];
  const show = (source: string, target = source) => mounts.push({ mode: "read", source, target });

  for (const folder of SYSTEM_FOLDERS) {
    const stats = await lstat(folder).catch(() => undefined);
    if (stats?.isSymbolicLink()) links.push("--symlink", await readlink(folder), folder);
    else if (stats) show(folder);
  }

  show(etc, "/etc");
  const bring = async (source: string, name: string) => {
    const stats = await stat(source).catch(() => undefined);
    if (stats?.isFile()) await publish(etc, name, { copyOf: source });
    if (stats?.isDirectory()) {
      await makeReadableFolder(etc, join(etc, name));
      show((await resolvePath(source)) ?? source, join("/etc", name));
    }
  };
  const allowed = [...ETC_ALLOWED, ...(await readdir("/etc")).filter((name) => ETC_ALLOWED_PATTERN.test(name))];
  await Promise.all([
    ...allowed.map((name) => bring(join("/etc", name), name)),
    ...Object.entries(ETC_WRITTEN).map(([name, text]) => publish(etc, name, text)),
    ...standIns.map(({ name, script }) => publish(etc, join(STAND_IN_FOLDER, name), script, 0o755)),
    // A copy, so that upgrading Kody in place cannot give a running worker a guest of another version.
    publish(etc, "kody/guest.cjs", { copyOf: packagePath("dist/guest.cjs") }),
    makeReadableFolder(etc, join(etc, "kody/cargo")),
  ]);
  // Cargo and Yarn look for settings in every folder above the one that they work in.
  links.push("--symlink", "etc/kody/cargo", "/.cargo", "--symlink", "etc/kody/yarnrc.yml", "/.yarnrc.yml");
  for (const folder of toolchains.folders) show(folder);

  const env: Record<string, string> = {
    ...toolchains.env,
    PATH: [toolchains.env.PATH, ...HOME_BINS.map((bin) => join(HOME_PATH, bin)), join("/etc", STAND_IN_FOLDER)].join(
      ":",
    ),
    HOME: HOME_PATH,
    USER: "kody",
    SHELL: "/bin/bash",
    LANG: "C.UTF-8",
    // Nobody is at a terminal: no watch modes, prompts, pagers or editors.
    CI: "true",
    TERM: "dumb",
    PAGER: "cat",
    GIT_EDITOR: "true",
    GIT_TERMINAL_PROMPT: "0",
    // The cache and the workspace are separate mounts, so uv could only warn that it cannot link them.
    UV_LINK_MODE: "copy",
  };
  return { links, programLinks: toolchains.links, mounts, env, etc, emptyFile: join(etc, "kody/empty") };
}
