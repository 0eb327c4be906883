import { fullName, type RepoRef } from "../../github/schemas.ts";

/** What a run is searched by. */
export interface Title {
  /** The number of its task, and of the issue or pull request where it was asked for. */
  task: number;
  place: number;
  text: string;
}

/** One word of a search. A run fits it by its title, its number or its repository. */
export interface Term {
  text?: string;
  number?: number;
  repoIds?: ReadonlySet<number>;
  /** `acme/shop#12` names both. */
  needsBoth?: boolean;
}

/** Without letter case and accents, so that `cafe` finds `Café`. */
export function fold(text: string): string {
  return text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();
}

/** Words, "quoted phrases", `12`, `#12`, `shop#12`, `acme/shop#12` and addresses on GitHub. A run must fit all. */
export function parseSearch(query: string, repos: RepoRef[]): Term[] {
  const named = (fits: (name: string) => boolean) =>
    new Set(repos.filter((repo) => fits(fullName(repo).toLowerCase())).map(({ id }) => id));
  const called = (wanted: string) => named((name) => name === wanted || name.endsWith(`/${wanted}`));

  return [...fold(query).matchAll(/["“]([^"“”]+)["”]|\S+/g)].map(([written, phrase]): Term => {
    const text = phrase ?? written.replace(/^["“]/, "");
    const address = /^https?:\/\/[^/]+\/([\w.-]+\/[\w.-]+)(?:\/(?:issues|pull)\/(\d+)\b|\/?$)/.exec(text);
    const [, repo, digits] = address ?? /^([\w./-]*)#(\d+)$/.exec(text) ?? [];
    if (repo && digits) return { repoIds: called(repo), number: Number(digits), needsBoth: true };
    if (repo) return { repoIds: called(repo) };
    if (digits) return { number: Number(digits) };
    // A bare number is not looked for in names, or `12` would find all of `service-120`.
    if (/^\d+$/.test(text)) return { text, number: Number(text) };
    return { text, repoIds: named((name) => name.includes(text)) };
  });
}

export function fitsAll(terms: Term[], title: Title, repoId: number): boolean {
  for (const { text, number, repoIds, needsBoth } of terms) {
    const byNumber = number === title.task || number === title.place;
    const fits = needsBoth
      ? byNumber && repoIds?.has(repoId)
      : byNumber || (text !== undefined && title.text.includes(text)) || repoIds?.has(repoId);
    if (!fits) return false;
  }
  return true;
}
