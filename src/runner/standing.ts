import type { JournalEntry } from "./entries.ts";

/** What has happened to the run itself, which going back to an earlier turn does not undo. */
const lasting: JournalEntry["type"][] = ["pinned", "retried", "rewound", "turned-back", "handed-back", "pushed"];

/** Where each turn is. Turns are numbered from 1 through the whole run, those that were undone included. */
export function placesOfTurns(stored: readonly JournalEntry[]): number[] {
  return stored.flatMap((entry, place) => (entry.type === "agent" && entry.entry.type === "replied" ? place : []));
}

/** The entries of a journal that count: a rewind takes some out of this list, though never out of the store. */
export class Standing {
  /** The track that the run has gone on from. */
  chosen: number | undefined;
  private entries: JournalEntry[] = [];

  constructor(stored: readonly JournalEntry[]) {
    const last = stored.findLastIndex(({ type }) => type === "turned-back");
    const back = stored[last];
    if (back?.type === "turned-back") {
      const place = placesOfTurns(stored)[back.turn - 1] ?? last;
      const since = stored.slice(place, last + 1).filter(({ type }) => lasting.includes(type));
      this.entries = [...new Standing(stored.slice(0, place)).entries, ...since];
      this.chosen = back.chosen;
    }
    for (const entry of stored.slice(last + 1)) this.add(entry);
  }

  /** The run's own entries, and those of one track. */
  seenFrom(track: number | undefined, types?: JournalEntry["type"][]): JournalEntry[] {
    return this.entries.filter(
      (entry) => (entry.track === undefined || entry.track === track) && (!types || types.includes(entry.type)),
    );
  }

  /** The tracks that have begun, while none is chosen. */
  get openTracks(): number[] {
    return this.chosen === undefined ? [...new Set(this.entries.flatMap(({ track }) => track ?? []))].sort() : [];
  }

  add(entry: JournalEntry): void {
    if (entry.type === "rewound") this.rewind(entry);
    if (entry.type === "adopted") this.chosen = entry.chosen;
    this.entries.push(entry);
  }

  /** The workspace stays as it is, and so does the conversation of the profile that is rewound. */
  private rewind({ scope, step }: { scope: string; step: string }): void {
    const from = this.entries.findIndex(
      (entry) =>
        "scope" in entry &&
        !lasting.includes(entry.type) &&
        (entry.scope.startsWith(`${scope}${step}/`) ||
          (entry.scope === scope && "step" in entry && entry.step === step)),
    );
    if (from < 0) return;
    this.entries = this.entries.flatMap((entry, index): JournalEntry[] => {
      if (index < from || !("scope" in entry) || lasting.includes(entry.type) || !entry.scope.startsWith(scope))
        return [entry];
      if (entry.type !== "agent") return [];
      if (entry.scope === scope) return [entry];
      const { saved, checkpoint, at, track } = entry;
      return saved ? [{ type: "checkpoint", saved, checkpoint, at, track }] : [];
    });
  }
}
