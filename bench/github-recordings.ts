// Takes recordings of GitHub's answers through Kody's readers, and compares the simulator's answers with them:
//   script/bench github-recordings FOLDER
// FOLDER holds WireMock mappings, as src/test/resources does in hub4j/github-api.
import { readdir, readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { allRoutes } from "../sim/github/routes/index.ts";
import { compareWithSimulator } from "./github-recordings/compare.ts";
import { type Recording, readWithKody } from "./github-recordings/read.ts";

const [folder] = process.argv.slice(2);
if (!folder) throw new Error("Name the folder that holds the recordings.");

const depth = ({ template }) => template.split("/").length;
const routes = allRoutes().toSorted((a, b) => depth(b) - depth(a));

async function load(file: string): Promise<Recording[]> {
  const { request, response } = JSON.parse(await readFile(file, "utf8"));
  const headers = Object.fromEntries(
    Object.entries(response.headers ?? {}).map(([name, value]) => [name.toLowerCase(), String(value)]),
  );
  const path = request.url?.split("?")[0];
  const route = routes.find(({ method, pattern }) => method === request.method && pattern.test(path));
  // A mapping that GitHub's server did not stamp was written by hand.
  if (!route || !headers["x-github-request-id"]) return [];
  const text = response.bodyFileName
    ? await readFile(join(dirname(file), "../__files", response.bodyFileName), "utf8").catch(() => undefined)
    : (response.body ?? "");
  if (text === undefined || (text && !headers["content-type"]?.includes("application/json"))) return [];
  const recording = { file, route: `${route.method} ${route.template}`, path, status: response.status, headers };
  return [{ ...recording, body: text ? JSON.parse(text) : undefined }];
}

const files = (await readdir(folder, { recursive: true })).filter((path) => /(^|\/)mappings\/.*\.json$/.test(path));
const recordings: Recording[] = [];
let unreadable = 0;
for (const file of files.sort()) {
  const loaded = await load(join(folder, file)).catch(() => void unreadable++);
  recordings.push(...(loaded ?? []));
}
console.log(
  `Of ${files.length} mappings, ${recordings.length} are GitHub's answers on a route of the simulator's. ${unreadable} are not JSON.\n`,
);
const differences = (await readWithKody(recordings)) + (await compareWithSimulator(recordings));
process.exitCode = differences > 0 || recordings.length === 0 ? 1 : 0;
