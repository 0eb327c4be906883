import type { RunList } from "../src/server/api-types.ts";
import { useFresh } from "./lib/api.ts";
import { counted, whole } from "./lib/format.ts";
import { navigate, useTitle, withQuery } from "./lib/router.ts";
import { Empty, NoRunsYet, Problem } from "./parts/notes.tsx";
import { RunRows } from "./parts/run-rows.tsx";
import { statusNames } from "./parts/status.tsx";

const PER_PAGE = 25;

export function RunsPage({ query }: { query: URLSearchParams }) {
  const asked = new URLSearchParams(query);
  asked.set("limit", String(PER_PAGE));
  const { data, problem } = useFresh<RunList>(`/api/runs?${asked}`);
  const { repos = [], commands = [], people = [] } = data?.choices ?? {};
  const filters = [
    { name: "repo", label: "Repository", values: repos },
    { name: "status", label: "Status", values: Object.keys(statusNames) },
    { name: "command", label: "Command", values: commands },
    { name: "by", label: "Person", values: people },
  ];
  useTitle("Runs");

  return (
    <>
      <div class="heading">
        <h1>Runs</h1>
        {data && <span class="muted">{counted(data.total, "run")}</span>}
      </div>
      <search class="filters">
        {filters.map((filter) => (
          <Filter key={filter.name} {...filter} chosen={query.get(filter.name) ?? ""} />
        ))}
        {filters.some(({ name }) => query.get(name)) && (
          <a class="clear" href="/runs">
            Clear filters
          </a>
        )}
      </search>
      <Problem text={problem} />
      {data && (
        <div class="card flush">
          <RunRows runs={data.runs} />
          {data.runs.length === 0 && (repos.length === 0 ? <NoRunsYet /> : <NoMatch />)}
        </div>
      )}
      {data && data.pages > 1 && <Pager {...data} />}
    </>
  );
}

function Filter({ name, label, values, chosen }: { name: string; label: string; values: string[]; chosen: string }) {
  const options = [...new Set([...values, chosen])].filter(Boolean);
  return (
    <label>
      {label}
      <select value={chosen} onChange={(event) => navigate(withQuery({ [name]: event.currentTarget.value, page: "" }))}>
        <option value="">All</option>
        {options.map((value) => (
          <option key={value} value={value}>
            {value}
          </option>
        ))}
      </select>
    </label>
  );
}

function NoMatch() {
  return (
    <Empty title="No runs match">
      Loosen a filter, or <a href="/runs">show all runs</a>. Runs are kept for 90 days.
    </Empty>
  );
}

function Pager({ page, pages }: RunList) {
  const step = (to: number, label: string) => (
    <a class="button" href={withQuery({ page: to })} hidden={to < 1 || to > pages} onClick={() => scrollTo(0, 0)}>
      {label}
    </a>
  );
  return (
    <nav class="pager" aria-label="Pages of runs">
      {step(Math.min(page - 1, pages), "Newer")}
      <span class="muted">
        Page {whole(page)} of {whole(pages)}
      </span>
      {step(page + 1, "Older")}
    </nav>
  );
}
