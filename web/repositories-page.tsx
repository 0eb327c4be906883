import type { RepositoryList, ShownRepository } from "../src/server/api-types.ts";
import { boot, useFresh } from "./lib/api.ts";
import { counted, whole } from "./lib/format.ts";
import { numberIn, useTitle } from "./lib/router.ts";
import { Empty, Problem } from "./parts/notes.tsx";
import { Pager } from "./parts/pager.tsx";
import { Search } from "./parts/search.tsx";
import { Mark, statusNames } from "./parts/status.tsx";
import { Ago } from "./parts/time.tsx";

const NAMED = 4;

const few = (names: string[]) =>
  names.slice(0, NAMED).join(", ") + (names.length > NAMED ? ` and ${names.length - NAMED} more` : "");

export function RepositoriesPage({ query }: { query: URLSearchParams }) {
  const q = query.get("q")?.trim().slice(0, 300) ?? "";
  const asked = new URLSearchParams({ q, page: String(numberIn(query, "page") ?? 1) });
  const { data, problem } = useFresh<RepositoryList>(`/api/repositories?${asked}`);
  useTitle("Repositories");
  return (
    <>
      <div class="heading">
        <h1>Repositories</h1>
        {data && data.total > 0 && <span class="muted">{whole(data.total)}, the most recently used first</span>}
      </div>
      <search class="filters">
        <Search asked={query.get("q") ?? ""} placeholder="Name" />
      </search>
      <Problem text={problem} />
      {data && (
        <div class="card flush">
          <ul class="repositories">
            {data.repositories.map((repository) => (
              <Row key={repository.name} {...repository} />
            ))}
          </ul>
          {data.repositories.length === 0 && (
            <Empty title={q || data.total > 0 ? "No repository matches" : "No repositories yet"}>
              A repository is listed once Kody has had a command there, or has prepared it after the App was installed.
            </Empty>
          )}
        </div>
      )}
      {data && <Pager {...data} />}
    </>
  );
}

function Row(repository: ShownRepository) {
  const { name, isPrivate, environment, lastRun } = repository;
  return (
    <li aria-label={name}>
      <div>
        <a class="title" href={`/runs?${new URLSearchParams({ repo: name })}`}>
          {name}
        </a>
        <p class="muted">
          {isPrivate ? "Private" : "Public"}
          {environment?.usesSharedConfig && " · shared config"}
          {boot.viewer?.isAdmin && (
            <>
              {" · "}
              <a href={`/settings?${new URLSearchParams({ repository: name })}`}>Grants</a>
            </>
          )}
        </p>
      </div>
      <div>
        <h2>Environment</h2>
        {environment ? (
          <>
            <p>{few(environment.parts) || "No toolchain is named"}</p>
            <p class="muted">
              {environment.gates.length > 0 ? `Gates: ${few(environment.gates)}` : "No gates"}
              {environment.unchecked > 0 && ` · ${whole(environment.unchecked)} not checked`}
            </p>
          </>
        ) : (
          <p class="muted">Not read yet</p>
        )}
      </div>
      <div>
        <h2>Baseline</h2>
        <Baseline {...repository} />
      </div>
      <div>
        <h2>Last run</h2>
        {lastRun ? (
          <>
            <a class="marked" href={`/runs/${lastRun.id}`}>
              <Mark status={lastRun.state} label={statusNames[lastRun.state]} />
              <span class="clipped">{lastRun.title}</span>
            </a>
            <p class="muted">
              {lastRun.command}
              {lastRun.task > 0 && ` #${lastRun.task}`} · <Ago at={lastRun.askedAt} />
            </p>
          </>
        ) : (
          <p class="muted">None in 90 days</p>
        )}
      </div>
    </li>
  );
}

function Baseline({ baseline, noBaseline }: ShownRepository) {
  if (!baseline) return <p class="muted">{noBaseline ?? "Not taken yet"}</p>;
  const { gates, broken, isUninstallable, commit } = baseline;
  const red = gates.filter(({ result }) => result !== "passes");
  const [mark, text] =
    broken || isUninstallable
      ? (["failed", broken ? `Broken at ${broken.command}` : "The install fails"] as const)
      : red.length > 0
        ? (["interrupted", few(red.map(({ name, result }) => `${name} ${result}`))] as const)
        : gates.length > 0
          ? (["done", `${counted(gates.length, "gate")} ${gates.length === 1 ? "passes" : "pass"}`] as const)
          : (["skipped", "Nothing to run"] as const);
  return (
    <>
      <p class="marked" title={broken?.said}>
        <span aria-hidden="true">
          <Mark status={mark} />
        </span>
        <span class="clipped">{text}</span>
      </p>
      <p class="muted">on {commit.slice(0, 7)}</p>
    </>
  );
}
