import { expect, onTestFinished, test } from "vitest";
import { openHistory, repoRef } from "../../bench/history.ts";
import { useRedis } from "../support/shared-redis.ts";

const redis = useRedis();

test("a worker that read a run just before it was woken cannot claim it", async () => {
  const { add, store } = openHistory(redis.url);
  onTestFinished(() => store.close());
  const { runs } = store;
  const id = await add({ repo: repoRef(1, "acme/shop"), waitsFor: "signal" });
  const stale = await runs.get(id);
  await runs.deliver(id, { accept: ["parked"], wake: true });
  expect(await runs.claim(stale, 1000)).toBe("not-due");
  expect(await runs.claim(await runs.get(id), 1000)).toHaveProperty("token");
});
