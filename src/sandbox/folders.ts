import { chown, mkdir, rmdir } from "node:fs/promises";
import { execa } from "execa";

/**
 * The user that sandboxes run as when Kody is root, since root would keep its file access and ignore the process
 * limit. No distribution gives out this id, so it owns nothing else.
 */
export const SANDBOX_USER = process.getuid?.() === 0 ? 65_123 : undefined;

export async function giveToSandboxes(path: string): Promise<void> {
  if (SANDBOX_USER) await chown(path, SANDBOX_USER, SANDBOX_USER);
}

export async function makeDirectory(path: string): Promise<void> {
  await mkdir(path, { recursive: true });
  await giveToSandboxes(path);
}

export async function remove(path: string): Promise<void> {
  try {
    return await rmdir(path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return;
  }
  // Unlike `fs.rm`, these two work at any depth, and `rm` cannot be led astray by a folder swapped for a link.
  const removeTree = () => execa("rm", ["-rf", "--", path], { stdin: "ignore" });
  await removeTree().catch(async () => {
    await execa("chmod", ["-R", "u+rwX", "--", path], { stdio: "ignore", reject: false });
    await removeTree();
  });
}

export function contains(folder: string, path: string): boolean {
  return path === folder || path.startsWith(folder.endsWith("/") ? folder : `${folder}/`);
}
