import { journalEntrySchema } from "../runner/journal.ts";
import type { Services } from "../services/services.ts";
import type { MailOf } from "../store/mail.ts";
import { isJournalKept, isLive, type RunRecord } from "../store/run-record.ts";
import { rewindWords } from "../thread/wording/attempts.ts";
import { commandWords } from "../thread/wording/commands.ts";
import { planRewind } from "../work/rewind.ts";
import { type Actor, resumeRun } from "./controls.ts";

/** The turn is checked before the run is woken, so that one which cannot be gone back to leaves it as it ended. */
export async function resumeFromTurn(
  services: Services,
  run: RunRecord | undefined,
  actor: Actor,
  { turn, ...limits }: { turn: number } & Pick<MailOf<"retry">, "model" | "budget">,
  note?: Pick<MailOf<"say">, "text" | "event">,
): Promise<void> {
  const { store } = services;
  if (run && isLive(run)) throw commandWords.notEnded(run.request.command);
  if (!run || !isJournalKept(run)) throw rewindWords.journalGone();
  const [stored, packs] = await Promise.all([store.runs.journal(run.id, journalEntrySchema), store.runs.packs(run.id)]);
  const options = { ...limits, rewind: planRewind(stored, packs, turn) };
  await resumeRun(services, run, actor, options, note);
}
