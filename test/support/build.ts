import { execa } from "execa";
import { recordPackageManagers } from "./short-path.ts";

/** Tests start the real `kody` command and the real guest, so both are built first. */
export async function setup() {
  const [removeRecordings] = await Promise.all([
    recordPackageManagers(),
    execa("node", ["script/build.mjs", "--for-tests"], { stdio: "inherit" }),
  ]);
  return removeRecordings;
}
