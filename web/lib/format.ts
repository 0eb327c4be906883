import type { RunRequest } from "../../src/store/run-record.ts";
import { boot } from "./api.ts";

const dayFormat = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });

export const whole = new Intl.NumberFormat("en").format;

export function counted(amount: number, noun: string): string {
  return `${whole(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

export function dayName(start: number): string {
  return dayFormat.format(start);
}

export function ago(ms: number): string {
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

export function percent(part: number, all: number): string {
  return all > 0 ? `${Math.round((part / all) * 100)}%` : "–";
}

type Task = Pick<RunRequest, "repo" | "task">;

/** Such as `acme/shop#12`. Scheduled work has no number. */
export function taskName({ repo, task }: Task): string {
  return `${repo.owner}/${repo.name}${task ? `#${task}` : ""}`;
}

export function taskUrl({ repo, task }: Task): string {
  return `${boot.gitHubUrl}/${repo.owner}/${repo.name}${task ? `/issues/${task}` : ""}`;
}
