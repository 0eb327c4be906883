import type { FastifyInstance, FastifyRequest } from "fastify";
import { z } from "zod";
import { fullName } from "../../github/schemas.ts";
import type { Services } from "../../services/services.ts";
import { DAY_MS } from "../../store/keys.ts";
import { monthOf, type SpendRow } from "../../store/spend/index.ts";
import { MONTHS_KEPT } from "../../store/spend/scripts.ts";
import type { MonthSpend } from "../api-types.ts";
import { visibleCaps } from "./caps.ts";
import { filter } from "./query.ts";
import { addUse, rank, type Use } from "./trends.ts";

/** Newest first. */
function keptMonths(): string[] {
  const now = new Date();
  return Array.from({ length: MONTHS_KEPT }, (_, back) =>
    monthOf(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - back)),
  );
}

const querySchema = z.object({
  month: filter.refine(
    (month) => !month || keptMonths().includes(month),
    `must be one of the last ${MONTHS_KEPT} months, written as YYYY-MM.`,
  ),
  repo: filter,
  by: filter,
  model: filter,
  command: filter,
});

/** What was spent on models in a month, as figures and as CSV. */
export function spendRoutes(server: FastifyInstance, services: Services): void {
  const { spend, runIndex } = services.store;

  async function readMonth({ query, viewer }: FastifyRequest) {
    const { month = monthOf(Date.now()), repo, by, model, command } = querySchema.parse(query);
    const [days, repos] = await Promise.all([spend.days(month, viewer.repoIds), runIndex.repos()]);
    const names = new Map(repos.map((each) => [each.id, fullName(each)]));
    const nameOf = (repoId: number) => names.get(repoId) ?? String(repoId);
    const fits = (row: SpendRow) =>
      (!repo || nameOf(row.repoId).toLowerCase() === repo) &&
      (!by || row.by.toLowerCase() === by) &&
      (!model || row.model.toLowerCase() === model) &&
      (!command || row.command.toLowerCase() === command);
    return {
      month,
      nameOf,
      days: days.map(({ day, records }) => ({ start: day * DAY_MS, rows: records.filter(fits) })),
    };
  }

  server.get("/api/spend", async (request): Promise<MonthSpend> => {
    const [{ month, nameOf, days }, caps] = await Promise.all([
      readMonth(request),
      visibleCaps(services, request.viewer),
    ]);
    const months = keptMonths();
    return { month, months, caps: month === months[0] ? caps : [], ...sumMonth(days, nameOf) };
  });

  server.get("/api/spend.csv", async (request, reply) => {
    const { month, nameOf, days } = await readMonth(request);
    const exact = (usd: number) => Number(usd.toFixed(6));
    const lines = days.flatMap(({ start, rows }) => {
      const date = new Date(start).toISOString().slice(0, 10);
      return rows
        .map((row) => ({ ...row, repo: nameOf(row.repoId) }))
        .sort((a, b) => b.usd - a.usd)
        .map((row) => [
          date,
          row.repo,
          row.by,
          row.model,
          row.command,
          row.tokens,
          exact(row.usd),
          exact(row.assumedUsd),
        ]);
    });
    const header = ["date", "repository", "person", "model", "command", "tokens", "usd", "usd_at_assumed_price"];
    reply
      .type("text/csv; charset=utf-8")
      .header("content-disposition", `attachment; filename="kody-spend-${month}.csv"`);
    return services.redact([header, ...lines].map((cells) => `${cells.map(csvCell).join()}\r\n`).join(""));
  });

  // The first reader would otherwise wait for every day's rows.
  spend.days(monthOf(Date.now()), undefined).catch(() => {});
}

/** A spreadsheet would run text that opens like a formula, and some split a line at semicolons or tabs. */
function csvCell(value: string | number): string {
  if (typeof value === "number") return String(value);
  const text = value.replace(/(^|[;\t])(?=\s*[=+\-@＝＋－＠])/g, "$1'");
  return /[",;\s]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** In one pass, since a month can have 35,000 rows. */
function sumMonth(days: { start: number; rows: SpendRow[] }[], nameOf: (repoId: number) => string) {
  const byRepo = new Map<number, Use>();
  const [byPerson, byModel, byCommand] = [new Map<string, Use>(), new Map<string, Use>(), new Map<string, Use>()];
  const all = { usd: 0, assumedUsd: 0, tokens: 0 };
  const perDay = days.map(({ start, rows }) => {
    let usd = 0;
    for (const row of rows) {
      usd += row.usd;
      all.assumedUsd += row.assumedUsd;
      all.tokens += row.tokens;
      addUse(byRepo, row.repoId, row);
      addUse(byPerson, row.by, row);
      addUse(byModel, row.model, row);
      addUse(byCommand, row.command, row);
    }
    all.usd += usd;
    return { start, usd };
  });
  return {
    ...all,
    days: perDay,
    byRepo: rank(byRepo, nameOf),
    byPerson: rank(byPerson, String),
    byModel: rank(byModel, String),
    byCommand: rank(byCommand, String),
  };
}
