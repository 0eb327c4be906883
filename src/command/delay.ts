import { DateTime, Info } from "luxon";

/** When a command is to be carried out: a while after it was given, or at a time of day. */
export type Delay = { afterMs: number } | { day: string | undefined; time: string; zone: string };

const unitsMs = [
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, 3_600_000],
  [/^(d|days?)$/, 86_400_000],
  [/^(w|weeks?)$/, 604_800_000],
] as const;

const amount = /(\d{1,9}(?:\.\d{1,9})?) ?([a-z]+) ?/g;

/** `2h`, `1h30m`, `90 minutes`. */
export function readSpan(text: string): Delay | undefined {
  const lower = text.toLowerCase();
  const parts = [...lower.matchAll(amount)].map(
    ([, number, unit = ""]) => Number(number) * (unitsMs.find(([name]) => name.test(unit))?.[1] ?? Number.NaN),
  );
  const afterMs = Math.round(parts.reduce((sum, part) => sum + part, 0));
  return afterMs > 0 && lower.replace(amount, "") === "" ? { afterMs } : undefined;
}

const clockTime =
  /^(?:(today|tomorrow|\d{4}-\d\d-\d\d)(?:T| at | ))?(\d\d?)(?::(\d\d)(:\d\d(?:\.\d{1,9})?)?)? ?([ap]m)? ?(\S*)$/i;

/** `17:00`, `5pm Europe/Berlin`, `tomorrow 9:00 +02:00`, `2027-03-01T09:00Z`. With no zone it is UTC. */
export function readTime(text: string): Delay | undefined {
  const [, day, hour, minute, second = "", half, written = ""] = clockTime.exec(text) ?? [];
  const zone = readZone(written);
  if (!hour || !zone || !(minute || half) || (half && (Number(hour) < 1 || Number(hour) > 12))) return undefined;
  const hours = half ? (Number(hour) % 12) + (/p/i.test(half) ? 12 : 0) : Number(hour);
  const time = `${String(hours).padStart(2, "0")}:${minute ?? "00"}${second}`;
  const delay = { day: day?.toLowerCase(), time, zone };
  return Number.isNaN(dueAt(delay, 0)) ? undefined : delay;
}

/** Abbreviations are left out, since one such as CST or IST stands for several zones. */
function readZone(text: string): string | undefined {
  if (/^(z|utc|gmt)?$/i.test(text)) return "UTC";
  const [, hours, minutes = "00"] = /^(?:utc|gmt)?([+-](?:0?\d|1[0-4]))(?::?([0-5]\d))?$/i.exec(text) ?? [];
  if (hours) return `UTC${hours}:${minutes}`;
  return text.includes("/") && Info.isValidIANAZone(text) ? text : undefined;
}

/** Whether a word after a time goes on speaking of it, so that the time alone would be the wrong one. */
export function qualifiesTime(word: string): boolean {
  const zone = /^(Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|US)\/|^(UTC|GMT)?[+-]\d/i;
  const abbreviation = /^([ECMP][SD]?T|[CEW]ES?T|[BIJKH]ST|A[CEW][SD]T|NZ[SD]T|MSK|SGT|HKT|BRT)$/i;
  const day = /^(today|tomorrow|tonight|local|[ap]\.m|(mon|tues|wednes|thurs|fri|satur|sun)day|\d{4}-\d\d-\d\d)$/i;
  return [zone, abbreviation, day].some((pattern) => pattern.test(word));
}

/** A time with no day is the next such time. */
export function dueAt(delay: Delay, askedAt: number): number {
  if ("afterMs" in delay) return askedAt + delay.afterMs;
  const { day, time, zone } = delay;
  const on = (date: string | null) => DateTime.fromISO(`${date}T${time}`, { zone }).toMillis();
  const inDays = (days: number) => on(DateTime.fromMillis(askedAt, { zone }).plus({ days }).toISODate());
  if (day === undefined) return inDays(0) > askedAt ? inDays(0) : inDays(1);
  return day === "today" ? inDays(0) : day === "tomorrow" ? inDays(1) : on(day);
}
