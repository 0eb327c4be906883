import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtemp, readFile, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll } from "vitest";
import { put } from "../sandbox/support.ts";

const SUBDIR = process.arch === "arm64" ? "linux-aarch64" : "linux-64";
/** Conda writes the real prefix over this as it installs. */
const PLACEHOLDER = "/opt/placeholder";

const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

/** A conda channel and an apt source on loopback, for the tests of one file. Each package holds a script or two. */
export async function startMirrors({ conda, debian }) {
  const root = await mkdtemp(join(tmpdir(), "kody-mirrors-"));
  const files = new Map();
  const requests = [];
  /** How many more requests for a file end in an error. */
  const failures = new Map();
  const server = createServer((request, response) => {
    const name = request.url.split("/").at(-1);
    requests.push(name);
    const left = failures.get(name) ?? 0;
    failures.set(name, left - 1);
    const body = files.get(request.url.replace("/./", "/"));
    response.writeHead(left > 0 ? 503 : body ? 200 : 404).end(left > 0 ? undefined : body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${server.address().port}`;

  const records = await Promise.all(conda.map((spec) => condaPackage(root, ...spec.split(" "))));
  for (const { file, bytes } of records) files.set(`/conda/${SUBDIR}/${file}`, bytes);
  const packages = Object.fromEntries(records.map(({ file, record }) => [file, record]));
  files.set(`/conda/${SUBDIR}/repodata.json`, JSON.stringify({ info: { subdir: SUBDIR }, packages }));
  files.set("/conda/noarch/repodata.json", JSON.stringify({ info: { subdir: "noarch" }, packages: {} }));

  const debs = await Promise.all(Object.entries({ dpkg: {}, ...debian }).map((spec) => debianPackage(root, ...spec)));
  for (const { file, bytes } of debs) files.set(`/debian/${file}`, bytes);
  files.set("/debian/Packages", debs.map(({ record }) => record).join("\n"));
  const apt = { settings: join(root, "apt"), status: join(root, "dpkg-status") };
  await put(join(apt.settings, "sources.list"), `deb [trusted=yes] ${url}/debian ./\n`);
  await put(apt.status, `${control("present")}Status: install ok installed\n`);

  afterAll(async () => {
    server.close().closeAllConnections();
    await rm(root, { recursive: true });
  });
  return { condaChannel: `${url}/conda`, apt, requests, failures };
}

async function condaPackage(root, name, version) {
  const folder = join(root, `${name}-${version}`);
  const index = { name, version, build: "0", build_number: 0, depends: [], subdir: SUBDIR };
  const path = { _path: `bin/${name}`, path_type: "hardlink", file_mode: "text", prefix_placeholder: PLACEHOLDER };
  await put(join(folder, path._path), `#!/bin/sh\ncat ${PLACEHOLDER}/version\n`, 0o755);
  await put(join(folder, "version"), `${name} ${version}\n`);
  await put(join(folder, "info/index.json"), JSON.stringify(index));
  const paths = [path, { _path: "version", path_type: "hardlink" }];
  await put(join(folder, "info/paths.json"), JSON.stringify({ paths_version: 1, paths }));
  const { stdout: bytes } = await execa("tar", ["-cjC", folder, "info", "bin", "version"], {
    encoding: "buffer",
    stripFinalNewline: false,
  });
  return {
    file: `${name}-${version}-0.tar.bz2`,
    bytes,
    record: { ...index, sha256: sha256(bytes), size: bytes.length },
  };
}

const control = (name, depends?) =>
  `Package: ${name}\nVersion: 1.0\nArchitecture: all\nMaintainer: Kody\n${depends ? `Depends: ${depends}\n` : ""}Description: a test\n`;

async function debianPackage(root, name, { depends, files = {} }) {
  const [folder, file] = [join(root, name), `${name}_1.0_all.deb`];
  await mkdir(join(folder, "DEBIAN"), { recursive: true, mode: 0o755 });
  await put(join(folder, "DEBIAN/control"), control(name, depends));
  for (const [path, text] of Object.entries(files)) await put(join(folder, path), text, 0o755);
  await execa("dpkg-deb", ["-Zgzip", "--root-owner-group", "--build", folder, join(root, file)]);
  const bytes = await readFile(join(root, file));
  const record = `${control(name, depends)}Filename: ${file}\nSize: ${bytes.length}\nSHA256: ${sha256(bytes)}\n`;
  return { file, bytes, record };
}
