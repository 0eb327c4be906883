import { execa } from "execa";
import { chromium } from "playwright-core";

export async function launchBrowser() {
  const { stdout: executablePath } = await execa("sh", ["-c", "command -v chromium || command -v chromium-browser"]);
  // Left to itself, Chromium calls its maker's servers in the background.
  const quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--no-first-run", ...quiet] });
}
