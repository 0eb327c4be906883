import { loadavg } from "node:os";
import { call, submit } from "../sim/model/index.ts";
import { describeMachine, median, ms, printTable } from "./measure.ts";
import { certificates, startRig } from "./rig.ts";

/**
 * From the comment to the model's having the result of its first tool call, through the real service, on a worker that
 * has run the repository before. With PostgreSQL, the call is a query, and the target is 2 s.
 *
 * script/bench first-result [RUNS]
 */
const runs = Number(process.argv[2] ?? 7);

const workflow = (services: string) => `on: pull_request
jobs:
  test:
    runs-on: ubuntu-latest
    services: { ${services} }
    steps:
      - { name: Test, run: grep 42 answer }
`;
const cases = [
  { name: "No service", services: "", command: "echo $((6 * 7))" },
  {
    name: "PostgreSQL 16",
    services: 'postgres: { image: "postgres:16", env: { POSTGRES_PASSWORD: secret }, ports: ["5432:5432"] }',
    command: "psql postgres://postgres:secret@localhost/postgres -Atc 'select 6 * 7'",
  },
];

const rig = await startRig({ ...certificates, KODY_BASELINE: "off" });
try {
  const rows = [["Needs", "Cold", "Warm, median", "Warm, slowest"]];
  for (const [index, { name, services, command }] of cases.entries()) {
    const repo = await rig.createRepo(`owner${index}`, {
      ".github/workflows/ci.yml": workflow(services),
    });
    const times: number[] = [];
    while (times.length <= runs) {
      const task = await rig.task(repo, [call("bash", { command: `${command} | tee answer` }), submit()]);
      const { startedAt, end } = await task.start();
      await end;
      const { time = Number.NaN, results = [] } = task.requests[1] ?? {};
      if (!/^42$/m.test(results[0]?.output ?? "")) throw new Error(`${name}: the call gave ${JSON.stringify(results)}`);
      times.push(time - startedAt);
    }
    const [cold = 0, ...warm] = times;
    rows.push([name, ms(cold), ms(median(warm)), ms(Math.max(...warm))]);
  }
  printTable(rows);
  console.log(`${describeMachine()}, load ${loadavg()[0]?.toFixed(1)}`);
} finally {
  await rig.close();
}
