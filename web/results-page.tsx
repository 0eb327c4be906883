import { useState } from "preact/hooks";
import { dollars, duration } from "../src/figures.ts";
import type { Fates, Results } from "../src/server/api-types.ts";
import { useFresh } from "./lib/api.ts";
import { counted, percent, whole } from "./lib/format.ts";
import { numberIn, useTitle } from "./lib/router.ts";
import { Empty, Problem } from "./parts/notes.tsx";
import { Periods } from "./parts/pager.tsx";

const ROWS_AT_FIRST = 15;

const fates = [
  { key: "merged", label: "Merged as they were", short: "As they were", tone: "good" },
  { key: "amended", label: "Merged after people's commits", short: "After commits", tone: "busy" },
  { key: "open", label: "Still open", short: "Open", tone: "faint" },
  { key: "closed", label: "Closed", short: "Closed", tone: "warn" },
  { key: "reverted", label: "Reverted", short: "Reverted", tone: "bad" },
] as const;

const timeToMerge = ({ medianMsToMerge: ms }: Fates) => (ms === undefined ? "–" : duration(ms));

function perMerged({ usdPerMerged, assumed }: Fates): string {
  if (usdPerMerged === undefined) return "–";
  return `${assumed > 0 ? "about " : ""}${dollars(usdPerMerged)}`;
}

export function ResultsPage({ query }: { query: URLSearchParams }) {
  const days = numberIn(query, "days", 90) ?? 30;
  const { data, problem } = useFresh<Results>(`/api/results?days=${days}`);
  useTitle("Results");
  return (
    <>
      <div class="heading centred">
        <h1>Is it worth it?</h1>
        <Periods offered={[7, 30, 90]} chosen={days} />
      </div>
      <Problem text={problem} />
      {data?.byRepo.length === 0 && (
        <div class="card flush">
          <Empty title="No pull requests in these days">
            What becomes of those that Kody opens or reviews is counted here.
          </Empty>
        </div>
      )}
      {data && data.byRepo.length > 0 && (
        <>
          <Headlines all={data.all} />
          <Shares all={data.all} />
          <Table title="By repository" column="Repository" rows={data.byRepo} hasFindings />
          {data.byModel.length > 0 && <Table title="By model" column="Model" rows={data.byModel} />}
        </>
      )}
    </>
  );
}

function Headlines({ all }: { all: Fates }) {
  const { raised, fixed, dismissed } = all.findings;
  const [kept, decided] = [all.merged + all.amended, all.opened - all.open];
  const tiles = [
    ["Merged", percent(kept, decided), `${whole(kept)} of the ${whole(decided)} that are no longer open`],
    ["Time to merge", timeToMerge(all), "median, from the opening"],
    ["For each merged one", perMerged(all), `${dollars(all.usd)} for ${counted(all.opened, "pull request")}`],
    ["Findings acted on", percent(fixed, raised), `${whole(fixed)} of ${whole(raised)}; ${whole(dismissed)} dismissed`],
  ];
  return (
    <div class="tiles">
      {tiles.map(([name, figure, note]) => (
        <section key={name} class="card tile" aria-label={name}>
          <span class="name">{name}</span>
          <span class="figure">{figure}</span>
          <span class="muted">{note}</span>
        </section>
      ))}
    </div>
  );
}

function Shares({ all }: { all: Fates }) {
  if (all.opened === 0) return null;
  return (
    <section class="card stack">
      <h2>What became of {counted(all.opened, "pull request")}</h2>
      <div class="shares" aria-hidden="true">
        {fates.map(({ key, tone }) => all[key] > 0 && <span key={key} class={tone} style={{ flexGrow: all[key] }} />)}
      </div>
      <ul class="facts legend">
        {fates.map(({ key, label, tone }) => (
          <li key={key} class={tone}>
            {label} <strong>{whole(all[key])}</strong>
          </li>
        ))}
      </ul>
    </section>
  );
}

function Table(props: { title: string; column: string; rows: Fates[]; hasFindings?: true }) {
  const { title, column, rows, hasFindings } = props;
  const [isWhole, setWhole] = useState(false);
  return (
    <section class="card flush">
      <h2>{title}</h2>
      <div class="scrolls">
        <table class="figures">
          <thead>
            <tr>
              <th>{column}</th>
              <th>Opened</th>
              {fates.map(({ key, short, label }) => (
                <th key={key} title={label}>
                  {short}
                </th>
              ))}
              <th>To merge</th>
              <th>Each merged</th>
              {hasFindings && <th>Findings acted on</th>}
            </tr>
          </thead>
          <tbody>
            {(isWhole ? rows : rows.slice(0, ROWS_AT_FIRST)).map((row) => (
              <tr key={row.name}>
                <th scope="row">{row.name}</th>
                <td>{whole(row.opened)}</td>
                {fates.map(({ key }) => (
                  <td key={key}>{whole(row[key])}</td>
                ))}
                <td>{timeToMerge(row)}</td>
                <td>{perMerged(row)}</td>
                {hasFindings && (
                  <td>{row.findings.raised ? `${whole(row.findings.fixed)} of ${whole(row.findings.raised)}` : "–"}</td>
                )}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {!isWhole && rows.length > ROWS_AT_FIRST && (
        <p class="aside">
          <button type="button" onClick={() => setWhole(true)}>
            Show all {whole(rows.length)}
          </button>
        </p>
      )}
    </section>
  );
}
