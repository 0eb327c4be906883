import type { ToolCall } from "../models/types.ts";
import type { EntryBody } from "./journal.ts";

/** Where the run's work stands, as the journal has it. */
export interface Place {
  branch: string;
  /** The commit that was checked out. */
  start: string;
  /** The branch's tip when Kody last saw it: null if it did not exist, undefined if the run may not push. */
  remote: string | null | undefined;
  parents: string[];
  /** Undefined until a file changes. */
  tree: string | undefined;
  /** Conflicts of a merge in progress that leave no markers. */
  unsettled?: string[] | undefined;
  /** Made since the last checkpoint, and so not in `tree`. */
  edits: ToolCall[];
}

/** A live run and a resumed one both follow the journal through this, so they cannot differ. */
export function placeAfter(place: Place | undefined, entry: EntryBody): Place | undefined {
  if (entry.type === "checkout") {
    const { branch, commit, remote } = entry;
    return { branch, start: commit, remote, parents: [commit], tree: undefined, edits: [] };
  }
  if (entry.type === "checkout-closed" || !place) return undefined;
  if (entry.type === "pushed") return { ...place, remote: entry.commit, parents: [entry.commit] };
  if (entry.type === "fetched" && entry.remote) return { ...place, remote: entry.commit };
  if (entry.type === "agent" && entry.edits) return { ...place, edits: [...place.edits, ...entry.edits] };
  if (!("saved" in entry && entry.saved)) return place;
  const { parents, tree, unsettled } = entry.checkpoint ?? place;
  return { ...place, parents, tree, unsettled, edits: [] };
}
