import { type JournalEntry, REVIEW_TRACK } from "../runner/entries.ts";
import { placesOfTurns, Standing } from "../runner/standing.ts";
import type { Rewind } from "../store/mail.ts";
import { rewindWords } from "../thread/wording/attempts.ts";
import { type CheckoutState, stateAfter } from "./checkout.ts";
import { checkpointOf } from "./compact.ts";

/** Works out what `retry --from-turn` goes back to, from a run's whole journal and its packs. Throws if it cannot. */
export function planRewind(stored: JournalEntry[], packs: Buffer[], turn: number): Rewind {
  const places = placesOfTurns(stored);
  const place = places[turn - 1];
  const reply = place === undefined ? undefined : stored[place];
  if (place === undefined || reply?.type !== "agent") throw rewindWords.noSuchTurn(turn, places.length);
  if (reply.track === REVIEW_TRACK) throw rewindWords.ofReviewer(turn);

  const before = new Standing(stored.slice(0, place));
  const chosen = reply.track ?? before.chosen;
  const files = before.seenFrom(chosen).reduce<CheckoutState | undefined>(stateAfter, undefined);
  const lost = lostTrees(stored, packs);
  if (files?.tree && lost.has(files.tree)) throw rewindWords.filesGone(turn, nearestKept(stored, lost, turn));

  const later = stored.slice(place);
  if (!later.some(({ type }) => type === "pushed")) return { turn, chosen, tree: files?.tree };
  // What was pushed stays, and the old files become a change on top of it. That is right only if it is all the agent's.
  if (files?.parents.length !== 1 || later.some(({ type }) => type === "checkout" || type === "fetched")) {
    throw rewindWords.builtOn(turn);
  }
  return { turn, chosen, tree: files.tree ?? files.parents[0] };
}

/** Those whose every pack a compaction has emptied. */
function lostTrees(stored: JournalEntry[], packs: Buffer[]): Set<string> {
  const trees = stored.flatMap((entry) => checkpointOf(entry)?.tree ?? []);
  const kept = new Set(trees.filter((_, index) => packs[index]?.length));
  return new Set(trees.filter((tree) => !kept.has(tree)));
}

/** The closest turns on either side that start from files which are kept. */
function nearestKept(stored: JournalEntry[], lost: Set<string>, turn: number): number[] {
  const treeOn = new Map<number | undefined, string>();
  const isKept = stored.flatMap((entry) => {
    const { tree } = checkpointOf(entry) ?? {};
    if (tree) treeOn.set(entry.track, tree);
    const isTurn = entry.type === "agent" && entry.entry.type === "replied";
    return isTurn ? [entry.track !== REVIEW_TRACK && !lost.has(treeOn.get(entry.track) ?? "")] : [];
  });
  const [earlier, later] = [isKept.slice(0, turn - 1).lastIndexOf(true), isKept.indexOf(true, turn)];
  return [earlier, later].filter((index) => index >= 0).map((index) => index + 1);
}
