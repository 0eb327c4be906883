import { z } from "zod";
import { statusOf } from "./failure.ts";
import type { RepoApi } from "./repo-api.ts";
import { parseAnswer } from "./transport.ts";

/** What GitHub gives a label that it makes on first use. */
const UNSET_COLOR = "ededed";

export const labelSchema = z.object({
  name: z.string().max(50).startsWith("kody"),
  color: z
    .string()
    .regex(/^#?[0-9a-f]{6}$/i)
    .transform((color) => color.replace("#", ""))
    .optional(),
  description: z.string().optional(),
});

export type Label = z.infer<typeof labelSchema>;

/** The text up to the first colon. A task carries one label of each group. */
export function labelGroup(name: string): string {
  return name.slice(0, name.indexOf(":") + 1) || name;
}

/** Adds a label and removes the others of its group, one by one, so that a person's labels are never rewritten. */
export async function setLabel(api: RepoApi, number: number, label: Label): Promise<void> {
  const path = `issues/${number}/labels`;
  const answer = await api.send("POST", path, { labels: [label.name] });
  const carried = parseAnswer(z.array(z.object({ name: z.string(), color: z.string() })), answer, path);
  await Promise.all(
    carried.map(({ name, color }) => {
      if (name.toLowerCase() !== label.name.toLowerCase()) {
        return labelGroup(name) === labelGroup(label.name) && removeLabel(api, number, name);
      }
      if (color !== UNSET_COLOR || !label.color) return undefined;
      const look = { color: label.color, description: label.description?.slice(0, 100) };
      return api.send("PATCH", `labels/${encodeURIComponent(name)}`, look);
    }),
  );
}

export async function removeLabel(api: RepoApi, number: number, name: string): Promise<void> {
  await api.send("DELETE", `issues/${number}/labels/${encodeURIComponent(name)}`).catch((error) => {
    if (statusOf(error) !== 404) throw error;
  });
}
