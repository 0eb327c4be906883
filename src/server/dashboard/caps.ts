import { grantsFor, personalCap } from "../../config/server-config.ts";
import { dollars } from "../../figures.ts";
import { fullName } from "../../github/schemas.ts";
import type { Services } from "../../services/services.ts";
import { WARN_AT } from "../../store/spend/scripts.ts";
import type { Cap } from "../api-types.ts";
import { maySee, type Viewer } from "../auth/viewers.ts";

const MOST_NAMED = 3;

/** This month's caps that concern the viewer: the installation's, then those that have any spend, fullest first. */
async function readCaps({ store, settings }: Services, viewer: Viewer): Promise<Cap[]> {
  const { serverConfig } = settings;
  const [month, repos] = await Promise.all([store.spend.thisMonth(), store.runIndex.repos()]);
  const names = new Map(repos.map((repo) => [repo.id, fullName(repo)]));
  const caps: Omit<Cap, "isNear">[] = [
    { scope: "installation", name: "", usd: month.usd, cap: serverConfig.budgets.installation },
  ];
  for (const { repoId, usd, ownBudget = Infinity } of month.repos) {
    const name = maySee(viewer, repoId) && names.get(repoId);
    if (!name) continue;
    const cap = Math.min(ownBudget, grantsFor(serverConfig, name).budgets.month ?? Infinity);
    if (cap < Infinity) caps.push({ scope: "repository", name, usd, cap });
  }
  for (const { name, usd } of month.people) {
    const cap = (viewer.isAdmin || name === viewer.login.toLowerCase()) && personalCap(serverConfig, name);
    if (cap) caps.push({ scope: "person", name, usd, cap });
  }
  const rank = ({ scope, usd, cap }: Cap) => (scope === "installation" ? Infinity : usd / cap);
  return caps.map((cap) => ({ ...cap, isNear: cap.usd >= cap.cap * WARN_AT })).sort((a, b) => rank(b) - rank(a));
}

/** What all repositories spend together is the operator's business. */
export async function visibleCaps(services: Services, viewer: Viewer): Promise<Cap[]> {
  return (await readCaps(services, viewer)).filter(({ scope }) => viewer.isAdmin || scope !== "installation");
}

/** One line of Markdown on the caps of which 80% is spent, if there are any. */
export async function capWarning(services: Services, viewer: Viewer): Promise<string | undefined> {
  const full = (await readCaps(services, viewer)).filter(({ isNear }) => isNear);
  if (full.length === 0) return undefined;
  const sentences = full.slice(0, MOST_NAMED).map(({ scope, name, usd, cap }) => {
    const who = scope === "installation" ? "Kody as a whole" : `\`${name}\``;
    const what = `this month's cap of ${dollars(cap)}`;
    return usd < cap
      ? `${who} has spent ${Math.floor((usd / cap) * 100)}% of ${what}.`
      : `${who} has reached ${what}, which stops runs.`;
  });
  if (full.length > MOST_NAMED) sentences.push(`And ${full.length - MOST_NAMED} more at 80% or over.`);
  return sentences.join(" ");
}
