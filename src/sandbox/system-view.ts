import { chmod, copyFile, lstat, mkdir, readdir, readlink, stat, writeFile } from "node:fs/promises";
import { dirname, isAbsolute, join } from "node:path";
import type { Environment } from "../config/environment.ts";
import { packagePath } from "../paths.ts";
import { contains } from "./folders.ts";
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
  "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
  // What the host mounts belongs to another user, and many test suites make commits.
  gitconfig: "[safe]\n\tdirectory = *\n[user]\n\tname = Kody\n\temail = kody@localhost\n",
  "kody/empty": "",
};

const HOME_BINS = [".local/bin", "go/bin", ".cargo/bin"];

const CA_VARIABLES = [
  ..."SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE".split(" "),
  ..."GIT_SSL_CAINFO PIP_CERT CARGO_HTTP_CAINFO".split(" "),
];

/** What every sandbox has in common. */
export interface SystemView {
  /** bubblewrap's arguments for the links at the root, such as /bin to usr/bin. */
  links: string[];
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
  content: string | { copyOf: string },
  mode = 0o644,
): Promise<void> {
  const path = join(etc, name);
  await makeReadableFolder(etc, dirname(path));
  await (typeof content === "string" ? writeFile(path, content) : copyFile(content.copyOf, path));
  await chmod(path, mode);
}

async function makeReadableFolder(etc: string, path: string): Promise<void> {
  await mkdir(path, { recursive: true });
  for (let folder = path; contains(etc, folder); folder = dirname(folder)) await chmod(folder, 0o755);
}

export async function buildSystemView(
  etc: string,
  environment: Environment,
  toolchains: HostToolchains,
): Promise<SystemView> {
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
    return stats !== undefined;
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
  for (const name of CA_VARIABLES) {
    const path = environment[name];
    if (!path || !isAbsolute(path)) continue;
    if (contains("/etc/ssl/certs", path)) env[name] = path;
    else if (await bring(path, `kody/ca/${name}`)) env[name] = `/etc/kody/ca/${name}`;
  }
  return { links, mounts, env, etc, emptyFile: join(etc, "kody/empty") };
}
