import type { End, RunRecord, RunRequest } from "../store/run-record.ts";

/** A run that nobody asked for can find that it has nothing to do. The task then stays as the run before it left it. */

/** Marks an end at which the run had changed nothing and had nothing to say. */
export function withNothingToDo({ trigger }: RunRequest, end: End): End {
  return trigger === "automatic" ? { ...end, payload: { ...end.payload, nothingToDo: true }, comment: undefined } : end;
}

/** In a flow such a run still counts, since its action decides what follows. */
export function wasUnneeded({ request, end }: Pick<RunRecord, "request" | "end">): boolean {
  return request.trigger === "automatic" && !request.flow && end?.payload.nothingToDo === true;
}
