import { isDeepStrictEqual } from "node:util";
import { isRecord } from "../../config/lenient.ts";

/** GitHub's own limit. */
const MAX_ENTRIES = 256;

type Entry = Record<string, unknown>;

const fits = (pattern: unknown, value: unknown): boolean =>
  isRecord(pattern) && isRecord(value)
    ? Object.entries(pattern).every(([key, item]) => fits(item, value[key]))
    : isDeepStrictEqual(pattern, value) || (typeof pattern !== "object" && String(pattern) === String(value));

/** A matrix's entries by GitHub's rules. An axis that is not a list, since another job makes it, is left unset. */
export function matrixEntries(matrix: unknown): Entry[] {
  if (!isRecord(matrix)) return [{}];
  const { include, exclude, ...rest } = matrix;
  const records = (list: unknown) => (Array.isArray(list) ? list.filter(isRecord).slice(0, MAX_ENTRIES) : []);
  const axes = Object.entries(rest).filter((axis): axis is [string, unknown[]] => Array.isArray(axis[1]));
  const product = axes.reduce<Entry[]>(
    (entries, [key, values]) =>
      entries
        .flatMap((entry) => values.slice(0, MAX_ENTRIES).map((value) => ({ ...entry, [key]: value })))
        .slice(0, 4 * MAX_ENTRIES),
    [{}],
  );
  const original = axes.length > 0 ? product.filter((entry) => !records(exclude).some((not) => fits(not, entry))) : [];
  const added = records(include).filter((extra) => {
    const extended = original.filter((entry) => axes.every(([key]) => !(key in extra) || fits(extra[key], entry[key])));
    for (const entry of extended) Object.assign(entry, extra);
    return extended.length === 0;
  });
  const entries = [...original, ...added].slice(0, MAX_ENTRIES);
  return entries.length > 0 ? entries : [{}];
}
