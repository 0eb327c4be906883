import { z } from "zod";

// Why work waits, as the worker that met the cause saw it. The pages show these, and guess at nothing.

/** By the id of an event that dispatch has put off. Whoever writes one says how long it holds. */
export const heldEventKind = { name: "held:1", schema: z.string(), keptMs: 0 };

/** Under `github`, while GitHub fails the request that each sweep makes. */
export const outageKind = { name: "outage:1", schema: z.string(), keptMs: 5 * 60_000 };
