import { execa } from "execa";

/** Tests start the real `kody` command and the real guest, so both are built first. */
export async function setup() {
  await execa("node", ["script/build.mjs"], { stdio: "inherit" });
}
