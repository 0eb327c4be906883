import { reasonOf } from "../../store/redis.ts";

export const HERE_PATH = "/setup/here";
export const HERE_TEXT = "Kody is being set up here.";

const ANSWER_WITHIN_MS = 5000;

/** Why this address may be mistyped, if it does not lead to a Kody that is being set up. GitHub would send events there. */
export async function checkAddress(url: string): Promise<string | undefined> {
  const doubt = (why: string) =>
    `Kody's address does not lead here: ${why}. Correct it, or tick the box below it if it is right all the same.`;
  try {
    const answer = await fetch(url + HERE_PATH, { redirect: "manual", signal: AbortSignal.timeout(ANSWER_WITHIN_MS) });
    return answer.ok && (await answer.text()) === HERE_TEXT ? undefined : doubt(`something else answers at ${url}`);
  } catch (error) {
    return doubt(`${url} gave no answer (${reasonOf((error as Error).cause ?? error)})`);
  }
}
