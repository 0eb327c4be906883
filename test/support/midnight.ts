import { setTimeout as delay } from "node:timers/promises";

const DAY_MS = 24 * 60 * 60_000;
const MARGIN_MS = 60_000;

/** Spend starts anew at midnight UTC, by a clock that the real service takes from no test. So a day's last minute is waited out. */
export async function withinOneDay() {
  const left = DAY_MS - (Date.now() % DAY_MS);
  if (left < MARGIN_MS) await delay(left + 1);
}
