import { LRUCache } from "lru-cache";

const MAX_BYTES = 48 * 2 ** 20;
const ENTRY_BYTES = 200;

/** Remembers answers that cannot change, since their questions name objects by id. Callers who ask together share one. */
export type Remember = <T>(key: string, load: () => Promise<T>, bytesOf?: (value: T) => number) => Promise<T>;

export function createCache(): Remember {
  const answers = new LRUCache<string, { answer: Promise<unknown> }>({ maxSize: MAX_BYTES });

  return <T>(key: string, load: () => Promise<T>, bytesOf: (value: T) => number = () => 0) => {
    const known = answers.get(key);
    if (known) return known.answer as Promise<T>;
    const answer = load();
    answers.set(key, { answer }, { size: ENTRY_BYTES });
    answer.then(
      (value) => answers.set(key, { answer }, { size: ENTRY_BYTES + bytesOf(value) }),
      () => answers.delete(key),
    );
    return answer;
  };
}
