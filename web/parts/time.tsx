import { useEffect, useState } from "preact/hooks";
import { duration } from "../../src/figures.ts";
import { ago } from "../lib/format.ts";

/** The time, which is read anew every so often. 0 stops the clock. */
export function useNow(everyMs: number): number {
  const [, tick] = useState(0);
  useEffect(() => {
    if (everyMs === 0) return;
    const timer = setInterval(() => tick(Date.now()), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return Date.now();
}

export function Ago({ at }: { at: number }) {
  const date = new Date(at);
  return (
    <time dateTime={date.toISOString()} title={date.toLocaleString()}>
      {ago(useNow(15_000) - at)}
    </time>
  );
}

/** The time between two moments. One that is left out is now. */
export function Span({ from, to }: { from?: number | undefined; to?: number | undefined }) {
  const now = useNow(from && to ? 0 : 1000);
  return <>{duration(Math.max(0, (to ?? now) - (from ?? now)))}</>;
}
