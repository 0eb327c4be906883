import { readdir, readFile } from "node:fs/promises";
import { cpus } from "node:os";

/** Epoch milliseconds with a fraction, as the scripted model stamps its requests. */
export const now = () => performance.timeOrigin + performance.now();

export function percentile(values: number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.max(0, Math.ceil(share * values.length) - 1)] ?? Number.NaN;
}

export const median = (values: number[]) => percentile(values, 0.5);

export const ms = (value: number) => `${value.toFixed(Math.abs(value) < 20 ? 1 : 0)} ms`;

export async function withDescendants(pid: number): Promise<number[]> {
  const threads = await readdir(`/proc/${pid}/task`).catch(() => []);
  const lists = await Promise.all(
    threads.map((id) => readFile(`/proc/${pid}/task/${id}/children`, "utf8").catch(() => "")),
  );
  const children = lists.join(" ").match(/\d+/g) ?? [];
  return [pid, ...(await Promise.all(children.map((child) => withDescendants(Number(child))))).flat()];
}

/** Proportional set size in MiB: shared pages count once. With `alone`, without the process's descendants. */
export async function pss(pid: number, { alone = false } = {}): Promise<number> {
  const sizes = (alone ? [pid] : await withDescendants(pid)).map(async (id) => {
    const rollup = await readFile(`/proc/${id}/smaps_rollup`, "utf8").catch(() => "");
    return Number(/^Pss:\s+(\d+)/m.exec(rollup)?.[1] ?? 0) / 1024;
  });
  return (await Promise.all(sizes)).reduce((sum, size) => sum + size, 0);
}

export function printTable(rows: (string | number)[][]): void {
  const [head = [], ...body] = rows;
  console.log([head, head.map(() => "---"), ...body].map((row) => `| ${row.join(" | ")} |`).join("\n"), "\n");
}

export function describeMachine(): string {
  return `${cpus().length} cores of ${cpus()[0]?.model}, Node ${process.versions.node}`;
}
