import { stripVTControlCharacters } from "node:util";
import { KodyError } from "../errors.ts";
import type { RepoApi } from "./repo-api.ts";
import { fullName } from "./schemas.ts";

const DOWNLOAD_TIMEOUT_MS = 120_000;
const LOG_PAUSE_MS = 1000;

/** The log of a job of GitHub Actions, as a stream of text, since it can run to hundreds of megabytes. */
export async function openJobLog(
  api: RepoApi,
  { apiUrl, job, signal: stop }: { apiUrl: string; job: number; signal: AbortSignal },
): Promise<AsyncIterable<string>> {
  const signal = AbortSignal.any([stop, AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS)]);
  const headers = { authorization: `Bearer ${await api.remote.token({ renew: false })}`, "user-agent": "kody" };
  const url = `${apiUrl}/repos/${fullName(api.repo)}/actions/jobs/${job}/logs`;
  const ask = (at: string) => fetch(at, { headers, redirect: "manual", signal });
  let response = await ask(url);
  // A repository's former name leads first to its present one.
  const moved = response.status === 301 ? response.headers.get("location") : null;
  if (moved?.startsWith(`${apiUrl}/`)) {
    await response.body?.cancel();
    response = await ask(moved);
  }
  const location = response.headers.get("location");
  if (location) {
    await response.body?.cancel();
    // The link is its own credential, and its host is not GitHub's API: the token stays here.
    response = await fetch(new URL(location, url), { signal });
  }
  if (response.ok && response.body) return response.body.pipeThrough(new TextDecoderStream());
  await response.body?.cancel();
  // A log may be stored a moment after its job has ended. One that has expired is 410.
  const retryAfterMs = response.status === 404 ? LOG_PAUSE_MS : undefined;
  const retryable = response.status >= 500 || response.status === 404;
  throw new KodyError("github", `GitHub answered ${response.status}.`, { retryable, retryAfterMs });
}

const LONGEST_LINE = 1000;

/** Actions' own, and that of a logger behind it. */
const timestamps = /^\uFEFF?(\[?\d{4}-\d\d-\d\d[T ][\d:.,]+(Z|[+-]\d\d:?\d\d)?\]? ?)+/;

/** A job's log line by line, without times, colours and Actions' clean-up. */
export async function* cleanLines(log: AsyncIterable<string>): AsyncGenerator<string> {
  let hasFailed = false;
  for await (const raw of linesOf(log)) {
    const line = stripVTControlCharacters(raw).replace(timestamps, "").trimEnd();
    if (hasFailed && line === "Post job cleanup.") return;
    hasFailed ||= line.startsWith("##[error]");
    if (line !== "" && line !== "##[endgroup]") yield line;
  }
}

/** Unlike `readline`, this never holds the whole of an endless line. */
async function* linesOf(chunks: AsyncIterable<string>): AsyncGenerator<string> {
  let begun = "";
  for await (const chunk of chunks) {
    const lines = (begun + chunk).split("\n").map((line) => line.slice(0, LONGEST_LINE));
    begun = lines.pop() ?? "";
    yield* lines;
  }
  yield begun;
}
