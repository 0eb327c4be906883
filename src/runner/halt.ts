import type { End, Wait } from "../store/run-record.ts";

/** How a step stops its run short without anything having gone wrong. The step runs again when the run goes on. */
export class Halt {
  constructor(
    readonly why:
      | { wait: Wait }
      /** A limit was reached or a person said no. `retry` goes on from here. */
      | { stop: { status?: End["status"]; reason: string; hint: string } }
      /** Something outside the step must be seen to first. */
      | { yield: true },
  ) {}
}
