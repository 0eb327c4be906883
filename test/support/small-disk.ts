/** Runs a program with a small file system of its own at `folder`, as the user that the test runs as. */
export function withSmallDisk(folder, megabytes) {
  const mount = `mount -t tmpfs -o size=${megabytes}m tmpfs "$0"`;
  const [uid, gid] = [process.getuid(), process.getgid()];
  return uid === 0
    ? ["unshare", "-m", "sh", "-ec", `${mount}; exec "$@"`, folder]
    : ["unshare", "-rm", "sh", "-ec", `${mount}; exec unshare --map-user=${uid} --map-group=${gid} "$@"`, folder];
}
