import { useState } from "preact/hooks";
import { dollars, tokens } from "../src/figures.ts";
import type { Cap, MonthSpend } from "../src/server/api-types.ts";
import { useFresh } from "./lib/api.ts";
import { whole } from "./lib/format.ts";
import { navigate, useTitle, withQuery } from "./lib/router.ts";
import { Plot } from "./overview/plot.tsx";
import { Empty, Problem } from "./parts/notes.tsx";
import { Ranking } from "./parts/ranking.tsx";

const CAPS_AT_FIRST = 4;

const monthFormat = new Intl.DateTimeFormat("en", { month: "long", year: "numeric", timeZone: "UTC" });
const monthName = (month: string) => monthFormat.format(Date.parse(month));

const splits = [
  { filter: "repo", list: "byRepo", noun: "repository" },
  { filter: "by", list: "byPerson", noun: "person" },
  { filter: "model", list: "byModel", noun: "model" },
  { filter: "command", list: "byCommand", noun: "command" },
] as const;

export function SpendPage({ query }: { query: URLSearchParams }) {
  const { data, problem } = useFresh<MonthSpend>(`/api/spend?${query}`);
  const chosen = splits.filter(({ filter }) => query.get(filter));
  useTitle("Spend");
  return (
    <>
      <div class="heading centred">
        <h1>Spend</h1>
        {data && (
          <div class="heading centred push">
            <select
              aria-label="Month"
              value={data.month}
              onChange={(event) => navigate(withQuery({ month: event.currentTarget.value }))}
            >
              {data.months.map((month) => (
                <option key={month} value={month}>
                  {monthName(month)}
                </option>
              ))}
            </select>
            <a class="button" href={`/api/spend.csv?${query}`} download>
              Export CSV
            </a>
          </div>
        )}
        {problem && query.size > 0 && (
          <a class="push" href="/spend">
            Show this month
          </a>
        )}
      </div>
      {chosen.length > 0 && (
        <p class="heading">
          <span class="muted">
            Only {chosen.map(({ filter, noun }) => `the ${noun} ${query.get(filter)}`).join(", ")}
          </span>
          <a href={withQuery({ repo: "", by: "", model: "", command: "" })}>Clear filters</a>
        </p>
      )}
      <Problem text={problem} />
      {data && <Month spend={data} />}
    </>
  );
}

function Month({ spend }: { spend: MonthSpend }) {
  const { month, usd, assumedUsd, days, caps } = spend;
  const isEmpty = spend.byRepo.length === 0;
  return (
    <>
      <div class={caps.length > 0 ? "halves" : "stack"}>
        {isEmpty ? (
          <div class="card flush">
            <Empty title={`Nothing spent in ${monthName(month)}`}>
              What runs pay for models is counted here, by repository, person, model and command.
            </Empty>
          </div>
        ) : (
          <Plot
            title={monthName(month)}
            figure={dollars(usd)}
            note={`${tokens(spend.tokens)} tokens${assumedUsd > 0 ? `; ${dollars(assumedUsd)} at an assumed price` : ""}`}
            days={days}
            shape="bars"
            series={[{ tone: "", value: (day) => day.usd }]}
            format={dollars}
            describe={(day) => dollars(day.usd)}
          />
        )}
        {caps.length > 0 && <Caps caps={caps} />}
      </div>
      {!isEmpty && (
        <div class="halves">
          {splits.map(({ filter, list, noun }) => (
            <Ranking
              key={filter}
              title={`By ${noun}`}
              spenders={spend[list]}
              linkTo={(name) => withQuery({ [filter]: name })}
            />
          ))}
        </div>
      )}
    </>
  );
}

function Caps({ caps }: { caps: Cap[] }) {
  const [isWhole, setWhole] = useState(false);
  return (
    <section class="card ranking" aria-label="Monthly caps">
      <h3 class="muted">Monthly caps</h3>
      {(isWhole ? caps : caps.slice(0, CAPS_AT_FIRST)).map(({ scope, name, usd, cap, isNear }) => (
        <div key={`${scope} ${name}`} class={`rank ${usd >= cap ? "bad" : isNear ? "warn" : ""}`}>
          <span>{scope === "installation" ? "All repositories" : name}</span>
          <span class="muted">
            {dollars(usd)} of {dollars(cap)}
          </span>
          <span>{usd >= cap ? "reached" : `${Math.floor((usd / cap) * 100)}%`}</span>
          <span class="track">
            <span style={{ width: `${Math.min(usd / cap, 1) * 100}%` }} />
          </span>
        </div>
      ))}
      {!isWhole && caps.length > CAPS_AT_FIRST && (
        <p class="heading centred muted">
          And {whole(caps.length - CAPS_AT_FIRST)} more.
          <button type="button" class="quiet push" onClick={() => setWhole(true)}>
            Show all
          </button>
        </p>
      )}
    </section>
  );
}
