import { z } from "zod";
import type { Services } from "../services/services.ts";
import { commandWords } from "./wording/commands.ts";

const MOST_FACTS = 50;
const LONGEST_FACT = 500;

const factSchema = z.object({ id: z.string(), text: z.string(), by: z.string(), at: z.string() });
const memoryKind = {
  name: "memory",
  // `forgotten` names the last `forget` carried out, since a repeat of "forget 2" would take another fact.
  schema: z.object({ format: z.literal(1), facts: z.array(factSchema), forgotten: z.string().optional() }),
  keptMs: 0,
};

export type RememberedFact = z.infer<typeof factSchema>;

/** What a repository's maintainers asked Kody to keep in mind. It goes into every prompt. */
export async function recall({ store }: Services, repoId: number): Promise<RememberedFact[]> {
  return (await store.records(memoryKind).get(repoId))?.facts ?? [];
}

export async function remember({ store }: Services, repoId: number, fact: RememberedFact): Promise<void> {
  const text = fact.text.replace(/\s+/g, " ").trim();
  if (text.length > LONGEST_FACT) {
    throw commandWords.factTooLong(text.length, LONGEST_FACT);
  }
  await store.records(memoryKind).update(repoId, (memory = { format: 1, facts: [] }) => {
    if (memory.facts.some((known) => known.id === fact.id || known.text === text)) return memory;
    if (memory.facts.length >= MOST_FACTS) {
      throw commandWords.memoryFull(MOST_FACTS);
    }
    return { ...memory, facts: [...memory.facts, { ...fact, text }] };
  });
}

/** `which` is `all`, a fact's number in the list, or words that only one fact holds. */
export async function forget({ store }: Services, repoId: number, which: string, commandId: string): Promise<void> {
  const words = which.trim().toLowerCase();
  await store.records(memoryKind).update(repoId, (memory = { format: 1, facts: [] }) => {
    if (memory.forgotten === commandId) return memory;
    const matches = memory.facts.filter(({ text }, index) =>
      /^#?\d+$/.test(words)
        ? index + 1 === Number(words.replace("#", ""))
        : words === "all" || text.toLowerCase().includes(words),
    );
    if (words !== "all" && matches.length !== 1) {
      throw commandWords.noSuchFact(matches.length);
    }
    return { ...memory, facts: memory.facts.filter((fact) => !matches.includes(fact)), forgotten: commandId };
  });
}

export function forgetRepository({ store }: Services, repoId: number): Promise<void> {
  return store.records(memoryKind).delete(repoId);
}
