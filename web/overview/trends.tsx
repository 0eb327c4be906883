import { dollars, duration } from "../../src/figures.ts";
import type { Day, Overview } from "../../src/server/api-types.ts";
import { counted, percent, whole } from "../lib/format.ts";
import { Periods } from "../parts/pager.tsx";
import { Ranking } from "../parts/ranking.tsx";
import { Plot, roundUp } from "./plot.tsx";

const share = (rate: number | undefined) => percent(rate ?? 0, rate === undefined ? 0 : 1);
const time = (ms: number | undefined) => (ms === undefined ? "–" : duration(ms));

/** A run that a person stopped says nothing about Kody's success. */
function successRate({ succeeded, failed }: Pick<Day, "succeeded" | "failed">): number | undefined {
  return succeeded + failed > 0 ? succeeded / (succeeded + failed) : undefined;
}

function outcomes({ succeeded, failed, stopped }: Pick<Day, "succeeded" | "failed" | "stopped">): string {
  return `${whole(succeeded)} ok, ${whole(failed)} failed, ${whole(stopped)} stopped`;
}

export function Trends({ overview, days: period }: { overview: Overview; days: number }) {
  const { days, medianMsToPull, spend } = overview;
  const sum = (part: (day: Day) => number) => days.reduce((total, day) => total + part(day), 0);
  const all = {
    succeeded: sum((day) => day.succeeded),
    failed: sum((day) => day.failed),
    stopped: sum((day) => day.stopped),
  };
  const hasUnpriced = spend.byModel.some(({ usd }) => usd === undefined);
  return (
    <>
      <div class="heading centred later">
        <h2>Trends</h2>
        <Periods offered={[7, 30]} chosen={period} />
      </div>
      <div class="plots">
        <Plot
          title="Runs"
          figure={whole(all.succeeded + all.failed + all.stopped)}
          note={outcomes(all)}
          days={days}
          shape="bars"
          series={[
            { tone: "good", value: (day) => day.succeeded },
            { tone: "bad", value: (day) => day.failed },
            { tone: "faint", value: (day) => day.stopped },
          ]}
          format={whole}
          describe={outcomes}
        />
        <Plot
          title="Success rate"
          figure={share(successRate(all))}
          note="of runs that nobody stopped"
          days={days}
          shape="line"
          series={[{ tone: "good", value: successRate }]}
          top={() => 1}
          format={share}
          describe={(day) => `${share(successRate(day))} of ${counted(day.succeeded + day.failed, "run")}`}
        />
        <Plot
          title="Time to pull request"
          figure={time(medianMsToPull)}
          note={`median of ${counted(
            sum((day) => day.pulls),
            "pull request",
          )}`}
          days={days}
          shape="line"
          series={[{ tone: "", value: (day) => day.medianMsToPull }]}
          top={(ms) => (ms < 60_000 ? roundUp(ms / 1000) * 1000 : roundUp(ms / 60_000) * 60_000)}
          format={time}
          describe={(day) => `${time(day.medianMsToPull)}, median of ${whole(day.pulls)}`}
        />
        <Plot
          title="Spend"
          figure={dollars(sum((day) => day.usd))}
          note={
            hasUnpriced ? "without models of unknown price" : `${dollars(sum((day) => day.usd) / days.length)} a day`
          }
          days={days}
          shape="bars"
          series={[{ tone: "", value: (day) => day.usd }]}
          format={dollars}
          describe={(day) => dollars(day.usd)}
        />
      </div>
      <div class="halves">
        <Ranking title="Spend by repository" spenders={spend.byRepo} />
        <Ranking title="Spend by model" spenders={spend.byModel} />
      </div>
    </>
  );
}
