import { z } from "zod";
import type { GitHubApp } from "./app.ts";
import { linkParameter, parseAnswer } from "./transport.ts";

const PATH = "/app/hook/deliveries";

const deliverySchema = z.object({
  // Ids have 19 digits, more than a number holds.
  id: z.union([z.bigint(), z.number()]).transform(String),
  guid: z.string(),
  delivered_at: z.string().transform(Date.parse),
  status_code: z.number(),
  event: z.string(),
  action: z.string().nullable(),
  repository_id: z.number().nullish(),
});

export type Delivery = z.infer<typeof deliverySchema>;

/** The attempts at delivering the App's webhooks since a time, newest first. */
export async function listDeliveries(app: GitHubApp, since: number): Promise<Delivery[]> {
  const attempts: Delivery[] = [];
  let cursor: string | undefined;
  do {
    const { data, link } = await app.request({
      method: "GET",
      path: PATH,
      query: { per_page: 100, ...(cursor && { cursor }) },
    });
    // One entry that cannot be read must not hide the others.
    const page = parseAnswer(z.array(z.unknown()), data, PATH).flatMap(
      (row) => deliverySchema.safeParse(row).data ?? [],
    );
    attempts.push(...page.filter((attempt) => attempt.delivered_at >= since));
    cursor = page.some((attempt) => attempt.delivered_at < since) ? undefined : linkParameter(link, "next", "cursor");
  } while (cursor);
  return attempts;
}

/** The deliveries since a time, oldest first, that may not have reached Kody. */
export async function listMissedDeliveries(app: GitHubApp, since: number, isRelayed: boolean): Promise<Delivery[]> {
  const attempts = await listDeliveries(app, since);
  // A relay answers 200 whether or not Kody is listening to it.
  const arrived = isRelayed ? [] : attempts.filter(({ status_code }) => status_code >= 200 && status_code < 300);
  const settled = new Set(arrived.map(({ guid }) => guid));
  return attempts.reverse().filter(({ guid }) => !settled.has(guid) && settled.add(guid));
}

export async function readDeliveryPayload(app: GitHubApp, delivery: Pick<Delivery, "id">): Promise<unknown> {
  const path = `${PATH}/${delivery.id}`;
  const { data } = await app.request({ method: "GET", path });
  return parseAnswer(z.object({ request: z.object({ payload: z.looseObject({}) }) }), data, path).request.payload;
}
