import { expect, test } from "vitest";
import { imagesOf } from "../../src/models/images.ts";
import { call, isSummaryRequest, setUp, submit, submitted, tool } from "./support.ts";

const image = (id) => ({ id, name: id, type: "image/png", width: 10, height: 10 });
const idsIn = ({ messages }) => messages.flatMap(imagesOf).map(({ id }) => id);

test("a turn shows ten images, too many restart the conversation, and the task's own outlast that", async () => {
  let [turns, shots, lookups] = [0, 0, 0];
  const look = tool(
    "look",
    async () => ({ text: "seen", images: [1, 2, 3].map(() => image(`shot ${++shots}`)) }),
    true,
  );
  const agent = setUp(
    (request) => {
      if (isSummaryRequest(request)) return "Notes.";
      return ++turns > 3 ? submit() : [1, 2, 3, 4].map((n) => call("look", { turns, n }));
    },
    { tools: [look], host: { imagesIn: async () => ({ text: "Images:", images: [image(`task ${++lookups}`)] }) } },
  );
  expect(await agent.run()).toEqual(submitted());
  expect(agent.requests.map((request) => idsIn(request).length)).toEqual([1, 11, 21, 31, 1]);
  expect(agent.requests[1].messages.at(-1).results[3].output).toContain("a turn shows at most 10");
  expect(idsIn(agent.requests.at(-1))).toEqual(["task 1"]);
});
