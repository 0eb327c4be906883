import type { RunList } from "../src/server/api-types.ts";
import { useFresh } from "./lib/api.ts";
import { counted } from "./lib/format.ts";
import { navigate, numberIn, useTitle, withQuery } from "./lib/router.ts";
import { Empty, NoRunsYet, Problem } from "./parts/notes.tsx";
import { Pager } from "./parts/pager.tsx";
import { RunRows } from "./parts/run-rows.tsx";
import { Search } from "./parts/search.tsx";

const PER_PAGE = 25;
const statuses = ["waiting", "running", "queued", "parked", "succeeded", "failed", "cancelled", "superseded"];

export function RunsPage({ query }: { query: URLSearchParams }) {
  const text = (name: string) => query.get(name)?.trim().slice(0, 300) ?? "";
  const days = numberIn(query, "days", 90);
  const chosen = {
    q: text("q"),
    repo: text("repo"),
    status: statuses.find((status) => status === text("status").toLowerCase()) ?? "",
    command: text("command"),
    by: text("by"),
    ...(days && { days: String(days) }),
  };
  const asked = new URLSearchParams({ ...chosen, page: String(numberIn(query, "page") ?? 1), limit: String(PER_PAGE) });
  const { data, problem } = useFresh<RunList>(`/api/runs?${asked}`);
  const { repos = [], commands = [], people = [] } = data?.choices ?? {};
  const filters = [
    { name: "repo", label: "Repository", values: repos },
    { name: "status", label: "Status", values: statuses },
    { name: "command", label: "Command", values: commands },
    { name: "by", label: "Person", values: people },
  ] as const;
  useTitle("Runs");

  return (
    <>
      <div class="heading">
        <h1>Runs</h1>
        {data && (
          <span class="muted">
            {counted(data.total, "run")}
            {days && ` that ended in the last ${counted(days, "day")}`}
          </span>
        )}
        {Object.values(chosen).some(Boolean) && (
          <a class="push" href="/runs">
            Clear filters
          </a>
        )}
      </div>
      <search class="filters">
        <Search asked={query.get("q") ?? ""} placeholder="Title, #12 or repository" />
        {filters.map((filter) => (
          <Filter key={filter.name} {...filter} chosen={chosen[filter.name]} />
        ))}
      </search>
      <Problem text={problem} />
      {data && (
        <div class="card flush">
          <RunRows runs={data.runs} pending={data.page >= data.pages ? data.pending : []} />
          {data.runs.length + data.pending.length === 0 && (repos.length === 0 ? <NoRunsYet /> : <NoMatch />)}
        </div>
      )}
      {data && <Pager {...data} />}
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
