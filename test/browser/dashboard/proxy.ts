import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../../../sim/redis-process.ts";
import { done, fixBug, held } from "../../support/project.ts";
import { eventually, hasStatus, openPage, press, runOf, sees, world } from "./setup.ts";

/** The docs' own `server` block, with only its addresses and its certificate changed. */
async function startNginx() {
  const [cwd, port] = [join(world.folder, "nginx"), await freePort()];
  await mkdir(cwd);
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "privkey.pem"];
  await execa("openssl", ["req", "-x509", ...key, "-subj", "/CN=localhost", "-out", "fullchain.pem"], { cwd });
  const server = (await readFile("docs/dashboard.md", "utf8"))
    .match(/```nginx\n(.*?)```/s)[1]
    .replace("listen 443", `listen 127.0.0.1:${port}`)
    .replace("http://127.0.0.1:3000", world.kody.url)
    .replaceAll(/\/etc\/\S+\//g, `${cwd}/`);
  const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`);
  const http = `http { access_log off; gzip on; gzip_types *; ${folders.join(" ")} ${server} }`;
  await writeFile(join(cwd, "nginx.conf"), `daemon off; master_process off; pid nginx.pid; events {} ${http}`);
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  const nginx = execa("nginx", ["-p", cwd, "-c", "nginx.conf", "-e", "stderr"], {
    env,
    reject: false,
    stderr: "inherit",
  });
  onTestFinished(() => void nginx.kill());
  await eventually(() => readFile(join(cwd, "nginx.pid")));
  return `https://127.0.0.1:${port}`;
}

test("a run's events come as they happen through nginx with TLS, set up as the docs say", async () => {
  const [first, last] = [held({ ...fixBug, text: "It subtracts." }), held(done)];
  const [url, thread] = await Promise.all([startNginx(), world.issue({ turns: [first, last] })]);
  await thread.comment("@kody implement");
  const page = await openPage({ ignoreHTTPSErrors: true });
  const streams = [];
  page.on("request", (request) => request.url().includes("/events") && streams.push(request));
  await page.goto(`${url}/runs/${await runOf(thread)}`);
  await page.getByLabel("Admin token").fill(world.env.KODY_ADMIN_TOKEN);
  await press(page, "Sign in with the token");
  await sees(page, "Waiting for the model");

  first.release();
  await sees(page, "It subtracts.");
  last.release();
  await hasStatus(page, "Succeeded");
  expect(streams).toHaveLength(1);
  expect(await page.evaluate(() => performance.getEntriesByType("navigation")[0].nextHopProtocol)).toBe("h2");
});
