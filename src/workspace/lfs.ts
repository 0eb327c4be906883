import { LFS_FOLDER, POINTER_VERSION } from "../git/lfs/pointers.ts";

/**
 * Git LFS in a clone, with no git-lfs and no network: the host has put the contents beside the objects that the clone
 * borrows. A file that still has such contents reads as its pointer. New contents stay as they are, so that checkpoints
 * keep them, and the host makes their pointers.
 */

interface Folders {
  ownGit: string;
  mirror: string;
  store: string;
}

/** The lines of a POSIX shell file with the filter's two halves. Git starts a shell for each file. */
export function lfsFilter({ ownGit, mirror, store }: Folders): string[] {
  const seen = `${ownGit}/${LFS_FOLDER}`;
  return [
    `input=${seen}/input-$$`,
    `[ -d ${seen} ] || mkdir -p ${seen}`,
    `trap 'rm -f $input' EXIT`,
    "cat >$input || exit",
    "smudge() {",
    `  { read -r version && read -r _ oid && read -r _ size && ! read -r _; } <$input || version=`,
    `  oid=\${oid#sha256:}`,
    `  case $oid in '' | *[!0-9a-f]*) version= ;; esac`,
    `  if [ "$version" = '${POINTER_VERSION}' ]; then`,
    `    for object in ${mirror}/${LFS_FOLDER}/$oid ${store}/${LFS_FOLDER}/$oid; do`,
    `      if [ -f $object ]; then : >${seen}/$oid; cat $object; return; fi`,
    "    done",
    "  fi",
    "  cat $input",
    "}",
    "clean() {",
    "  set -- $(sha256sum <$input)",
    `  if [ -f "${seen}/$1" ] || [ -f "${mirror}/${LFS_FOLDER}/$1" ]; then`,
    `    printf '%s\\noid sha256:%s\\nsize %s\\n' '${POINTER_VERSION}' $1 $(wc -c <$input)`,
    "  else cat $input; fi",
    "}",
  ];
}
