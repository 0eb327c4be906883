export interface Remote {
  url: string;
  /** Asked before every fetch and push, since a token lives for an hour. `renew` follows a refusal. */
  token(options: { renew: boolean }): Promise<string>;
  /** Pauses and gives true while a refusal may only mean that the token is new. */
  settle?(): Promise<boolean>;
}

/** The branch that a pull request comes from, in a fork. */
export interface ForkBranch {
  url: string;
  branch: string;
  pull: number;
}

export interface Change {
  path: string;
  status: "added" | "modified" | "deleted" | "renamed";
  /** The old path of a renamed file. */
  from?: string;
  additions: number;
  deletions: number;
}

export interface Identity {
  name: string;
  email: string;
}

export interface TreeEntry {
  /** `100644`, `100755`, `120000` (a link) or `160000` (a submodule) */
  mode: string;
  id: string;
}

/** Sets a path in a tree, or with no `id` deletes it. A folder's mode is `040000`. */
export interface TreeEdit {
  path: string;
  mode: string;
  id: string | null;
}

export interface Commit {
  tree: string;
  parents: string[];
  message: string;
}

/** Reading from a bare repository on the host. Revisions are full object ids. */
export interface GitReader {
  /** Where its objects lie on the host, for a sandbox to borrow read-only. */
  readonly objectsPath: string;
  /** Runs git there, with no credentials, and gives its standard output. */
  run(args: string[], options?: { input?: string }): Promise<string>;
  has(commit: string): Promise<boolean>;
  /** Undefined when the path is not a regular file. Refuses files over 5 MB. */
  readFile(treeish: string, path: string): Promise<string | undefined>;
  /** In the order of `ids`. Fails with `limit` past `maxBytes`. */
  readBlobs(ids: string[], maxBytes?: number): Promise<Buffer[]>;
  /** Paths of the files under a folder at any depth, from the repository's root. */
  listFiles(treeish: string, folder?: string): Promise<string[]>;
  /** Every file, link and submodule, by path. */
  entries(treeish: string): Promise<ReadonlyMap<string, TreeEntry>>;
  treeOf(commit: string): Promise<string>;
  mergeBase(a: string, b: string): Promise<string | undefined>;
  isAncestor(ancestor: string, descendant: string): Promise<boolean>;
  changes(from: string, to: string): Promise<Change[]>;
  /** A patch that `git apply` takes, binary files included. */
  diff(from: string, to: string, paths?: string[]): Promise<string>;
}

/** A file in a mirror's objects folder, in the format of `packed-refs`. It is missing until tags are fetched. */
export const TAG_LIST = "tags";

/** Files whose contents Git LFS would not give, and which stay pointers. */
export interface MissingInLfs {
  paths: string[];
  reason: string;
}

/** The host's copy of one repository. It holds only what came from GitHub. */
export interface Mirror extends GitReader {
  /** The remote's address, which holds no credential. */
  readonly url: string;
  /** Asks the remote where full ref names point now, and fetches their objects. An absent ref is left out. */
  fetch(refs: string[]): Promise<Record<string, string>>;
  /** Makes sure that a commit is here. Costs no request when it already is. */
  ensure(commit: string): Promise<void>;
  /** Fetches the tags on the commits that are here, and lists them in `TAG_LIST` for checkouts. */
  fetchTags(): Promise<void>;
  /** Fetches the contents of the files that a tree in `git`, this mirror or a store on it, keeps in Git LFS. */
  fetchLfs(git: GitReader, treeish: string): Promise<MissingInLfs | undefined>;
  /**
   * Given what a failed git command said, checks the mirror if that sounds like damage. A damaged one is removed, and
   * the next use fetches it again.
   */
  discardIfDamaged(stderr: string): Promise<void>;
  /** A store for one run's work. While it is open, the mirror is safe from clean-up. */
  openStore(runId: string): Promise<RunStore>;
}

/** One run's own objects, on top of the mirror's. */
export interface RunStore extends GitReader {
  /** Checks a pack strictly and under a size cap, then takes it in. */
  importPack(pack: Buffer): Promise<void>;
  /** Whether git's checks, which GitHub applies to a push, accept this file under that name. */
  isValidGitFile(name: ".gitmodules" | ".gitattributes", file: TreeEntry): Promise<boolean>;
  /** The same input gives the same commit id, so a repeated step makes no second commit. */
  commit(commit: { tree: string; parents: string[]; message: string; author: Identity; date: string }): Promise<string>;
  /** Takes in a commit object that was made elsewhere, and gives its id. */
  writeCommit(object: string): Promise<string>;
  /** What turns one tree into another. Unless `recursive`, a changed folder is one edit. */
  treeEdits(from: string, to: string, options: { recursive: boolean }): Promise<TreeEdit[]>;
  /** A tree like `treeish`, with these files' text replaced or added. */
  writeFiles(treeish: string, files: Record<string, string>): Promise<string>;
  /** A tree like `treeish`, with these paths as `source` has them, or gone if it has none. */
  restoreFiles(treeish: string, source: string, paths: string[]): Promise<string>;
  /** A tree with pointers in place of these files' contents. Undefined if it names another server for Git LFS. */
  moveToLfs(tree: string, paths: string[]): Promise<string | undefined>;
  /** Uploads the contents that `moveToLfs` took out, as far as this commit points to them. */
  uploadLfs(commit: string): Promise<void>;
  /** The tree that git makes of two commits by itself, under the attributes of `ours`, with markers where they conflict. */
  mergeTree(ours: string, theirs: string): Promise<{ tree: string; isClean: boolean; conflicted: string[] }>;
  /** A pack of what these commits and trees hold beyond `known` ones. */
  exportPack(wanted: string[], known: string[]): Promise<Buffer>;
  /**
   * Fast-forwards a branch, and only from `expected` (null: the branch must not exist). Returns once the remote has
   * the commit, also if it already had. Fails with `branch-moved`, `permission` or `push-rejected`. `fork` takes the
   * place of `branch`.
   */
  push(push: { branch: string; commit: string; expected: string | null; fork?: ForkBranch | undefined }): Promise<void>;
  /** Uploads a commit under a ref that is no branch, so that it starts no CI. Gives what deletes that ref. */
  stage(commit: string): Promise<() => Promise<void>>;
  /** Deletes a branch, and only while its tip is `expected`. One that is gone is no error. */
  deleteBranch(deletion: { branch: string; expected: string }): Promise<void>;
  /** Removes the store's files. */
  close(): Promise<void>;
}

export interface Mirrors {
  /** Touches neither the disk nor the network. */
  open(repoId: number, remote: Remote): Mirror;
  remove(repoId: number): Promise<void>;
}
