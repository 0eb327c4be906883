import type { Usage } from "./types.ts";

export const noUsage: Usage = Object.freeze({ input: 0, cached: 0, output: 0, usd: 0 });

export function addUsage(a: Usage, b: Usage): Usage {
  return {
    input: a.input + b.input,
    cached: a.cached + b.cached,
    output: a.output + b.output,
    usd: a.usd === null || b.usd === null ? null : a.usd + b.usd,
    ...((a.assumed || b.assumed) && { assumed: true }),
  };
}
