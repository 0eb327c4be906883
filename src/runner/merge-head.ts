import { z } from "zod";
import type { Snapshot } from "../thread/snapshot.ts";
import type { JournalEntry } from "./journal.ts";

/** The part of the `pr` fact that says which commit a step read. */
const readSchema = z.object({ number: z.number(), head: z.object({ sha: z.string() }) });

/** What a run may merge: the commit that its steps last read or pushed, else the one that its command was about. */
export function headToMerge(snapshot: Snapshot | undefined, journal: JournalEntry[], pr: unknown): string | undefined {
  const heads = journal.flatMap((entry) => {
    if (entry.type === "pushed") return entry.commit;
    const read = entry.type === "step" ? readSchema.safeParse(entry.gave.pr).data : undefined;
    return read && read.number === pr ? read.head.sha : [];
  });
  return heads.at(-1) ?? snapshot?.head;
}
