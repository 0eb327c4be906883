import type { GitReader } from "./types.ts";

/** A submodule as a tree declares it. */
export interface Gitlink {
  path: string;
  commit: string;
  /** As git asks for it: a relative address is resolved against the repository's own. */
  url: string;
}

/** Reads `.gitmodules` as text, since no tool reads a repository's config on the host. */
export async function gitlinksIn(git: GitReader, treeish: string, ownUrl: string): Promise<Gitlink[]> {
  const [text = "", entries] = await Promise.all([git.readFile(treeish, ".gitmodules"), git.entries(treeish)]);
  return text.split(/^[ \t\uFEFF]*\[/m).flatMap((section) => {
    const value = (key: string) =>
      new RegExp(`^[ \\t]*${key}[ \\t]*=[ \\t]*(?:"([^"\\n]*)"|([^#;\\r\\n]*))`, "im")
        .exec(section)
        ?.slice(1)
        .join("")
        .trim();
    const [path = "", url] = [value("path"), value("url")];
    const entry = entries.get(path);
    if (!url || entry?.mode !== "160000") return [];
    return { path, commit: entry.id, url: /^\.\.?\//.test(url) ? resolve(url, ownUrl) : url };
  });
}

/** As git does it, also against `git@host:owner/name`, which is no URL. */
function resolve(relative: string, base: string): string {
  const [steps = ""] = relative.match(/^(\.\.?\/)+/) ?? [];
  let folder = base.replace(/\/?$/, "/");
  for (const _ of steps.matchAll(/\.\.\//g)) folder = folder.replace(/[^/:]+\/$/, "");
  return folder + relative.slice(steps.length).replace(/\/$/, "");
}

/** `owner/name` in lower case, if the address is that of a repository on this server, over HTTP, SSH or git's own protocol. */
export function repositoryAt(url: string, serverUrl: string): string | undefined {
  const address = /^(?:\w+:\/\/)?(?:[^@/]+@)?([^:/]+)(?::\d+(?=\/))?[:/]\/?([\w.-]+\/[\w.-]+?)(?:\.git)?\/?$/;
  const [, host, name] = address.exec(url.toLowerCase()) ?? [];
  return host === new URL(serverUrl).hostname ? name : undefined;
}
