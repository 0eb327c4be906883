import type { Gitlink } from "../git/submodules.ts";
import type { GitReader } from "../git/types.ts";
import type { Mount } from "../sandbox/types.ts";
import { OWN_GIT, SHELL_START, write } from "./clone-git.ts";

/** With a `name`, its repository is a granted one, and the host has its commit. */
export type Submodule = Gitlink & { name?: string };

export interface GrantedSubmodules {
  /** By the repository's name: where its objects lie on the host. */
  objects: Record<string, string>;
  /** Fetches the commits that a tree links to, and those that they link to. */
  fetch(git: GitReader, treeish: string): Promise<Submodule[]>;
}

const OBJECTS = "/kody/submodules";
const REMOTES = `${OWN_GIT}/submodules`;

export function submoduleMounts({ objects }: GrantedSubmodules): Mount[] {
  return Object.entries(objects).map(([name, source]) => ({ mode: "read", source, target: `${OBJECTS}/${name}` }));
}

/** Shell that makes a stand-in for each granted remote, so that any `git submodule update` works as it is written. */
export function serveSubmodules(submodules: Submodule[]): string[] {
  const granted = new Map(submodules.flatMap(({ name, commit }) => (name ? [[name, commit] as const] : [])));
  if (granted.size === 0) return [];
  // Git rewrites by the longest prefix, so `lib` would take `lib-extra` along unless that stands for itself.
  const rewrites = submodules
    .filter(({ url, name }) => name || submodules.some((other) => other.name && url.startsWith(other.url)))
    .flatMap(({ url, name }) => [
      `[url ${JSON.stringify(name ? `file://${REMOTES}/${name}.git` : url)}]`,
      `insteadOf = ${JSON.stringify(url)}`,
    ]);
  const config = ["[include]", "path = /etc/gitconfig", '[protocol "file"]', "allow = always", ...rewrites];
  return [
    ...[...granted].flatMap(([name, commit]) => [
      `mkdir -p ${REMOTES}/${name}.git/{refs/heads,objects/info}`,
      write(`${REMOTES}/${name}.git/HEAD`, ["ref: refs/heads/main"]),
      write(`${REMOTES}/${name}.git/refs/heads/main`, [commit]),
      write(`${REMOTES}/${name}.git/objects/info/alternates`, [`${OBJECTS}/${name}`]),
    ]),
    write(`${REMOTES}/config`, config),
    `echo 'export GIT_CONFIG_SYSTEM=${REMOTES}/config' >>${SHELL_START}`,
  ];
}
