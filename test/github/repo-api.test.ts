import { expect, test } from "vitest";
import { RepoApi } from "../../src/github/repo-api.ts";

/** A client whose first write finds the allowance used up for a moment. */
function client() {
  const waits = [1];
  const connection = {
    transport: async () => ({ data: "written" }),
    pacer: { take: async () => waits.pop() ?? 0 },
    redact: (text) => text,
    tokens: async () => ({ value: "token" }),
  };
  return new RepoApi({ id: 1, installationId: 1, owner: "ana", name: "shop" }, connection);
}

test("a short wait for the allowance of writes is sat out, but not by the client that dispatch uses", async () => {
  expect(await client().send("POST", "labels")).toBe("written");
  await expect(client().withoutWaiting().send("POST", "labels")).rejects.toMatchObject({ retryAfterMs: 1 });
});
