import sharp from "sharp";
import { expect, test } from "vitest";
import { call, calls } from "../../sim/model/index.ts";
import { useEngine } from "../support/engine.ts";
import { bash, done, fixBug } from "../support/project.ts";
import { openPull } from "../support/pull.ts";

const engine = useEngine();

const picture = (width, height, background = "red") => sharp({ create: { width, height, channels: 3, background } });
const sizesIn = ({ images }) =>
  Promise.all(
    images.map(({ bytes }) =>
      sharp(bytes)
        .metadata()
        .then(({ width, height }) => `${width}x${height}`),
    ),
  );

/** Each request begins with all of the one before it, byte for byte. */
function expectEachExtendsTheLast(requests) {
  for (const [at, { body }] of requests.slice(1).entries()) {
    const before = requests[at].body;
    expect({ ...body, messages: body.messages.slice(0, before.messages.length) }).toEqual(before);
  }
}

test("the agent sees the images of the issue, of an answer and of the repository, also on another worker", async () => {
  const { attach } = engine.github;
  const wide = attach(await picture(3136, 1000).webp().toBuffer());
  const sideways = attach(await picture(40, 20).withMetadata({ orientation: 6 }).jpeg().toBuffer());
  const elsewhere = attach(await picture(30, 30).gif().toBuffer(), "https://example.test/a.gif?x=1&y=2");
  const [notAnImage, hidden] = [
    attach(Buffer.from("<html>Sign in</html>")),
    attach(await picture(9, 9).png().toBuffer()),
  ];
  const tooLarge = attach(Buffer.alloc(11 * 2 ** 20));
  const dot = (await picture(5, 7).png().toBuffer()).toString("base64");
  const thread = await engine.issue({
    body: `![wide](${wide})\r\n![](${notAnImage}) ![](${tooLarge}) ![badge](${elsewhere})\n<!-- ![](${hidden}) -->`,
    turns: [
      bash(`echo ${dot} | base64 -d > /tmp/dot.txt; head -c 9 /dev/zero > /tmp/zero.png`),
      calls(call("read", { path: "/tmp/dot.txt" }), call("read", { path: "/tmp/zero.png" })),
      call("ask", { question: "Which way up?" }),
      fixBug,
      done,
    ],
  });
  await thread.comment("@kody implement");
  await thread.nextReply();
  const { text } = await thread.shows("it is not an image");
  expect(text).toContain(`\`${tooLarge}\`: it is larger than 10 MB.`);
  await engine.restart({ signal: "SIGTERM" });
  const { core, runId } = await thread.run(
    `@kody like this: <img width="40" alt="x" src="${sideways}" /> and not ${wide}`,
  );

  expect(core.status).toBe("succeeded");
  const requests = thread.modelRequests;
  expect(await sizesIn(requests[0])).toEqual(["1568x500", "30x30"]);
  expect(requests[0].prompt).toContain(`${notAnImage} is not shown: it is not an image.`);
  expect(requests[2].results[1].output).toContain("is a binary file");
  expect(await sizesIn(requests.at(-1))).toEqual(["1568x500", "30x30", "5x7", "20x40"]);
  expectEachExtendsTheLast(requests);
  const journal = await engine.redis.lrange(`kody:run:${runId}:journal`, 0, -1);
  expect(journal.join()).not.toContain(requests[0].images[0].bytes.toString("base64").slice(0, 200));
  expect(journal.join()).not.toContain("jwt=");
  expect(await engine.redis.pttl(`kody:run:${runId}:images`)).toBeGreaterThan(0);
});

test("`fix` sees the images of a review and its inline comments, and none from a stranger's comment", async () => {
  const [inBody, inline, strangers] = await Promise.all(
    [1, 2, 3].map(async (side) => `![](${engine.github.attach(await picture(side, side).png().toBuffer())})`),
  );
  const thread = await openPull(engine, { private: false, turns: [done] });
  await thread.comment(strangers, "stranger");
  const comments = [{ path: "src/cart.js", line: 13, body: inline }];
  await thread.repo.request("POST", `/pulls/${thread.number}/reviews`, { event: "COMMENT", body: inBody, comments });
  await thread.run("@kody fix");
  expect(await sizesIn(thread.modelRequests[0])).toEqual(["1x1", "2x2"]);
});

test("a small implement opens with at most 1,800 tokens, and each request extends the last", async () => {
  const thread = await engine.issue({ turns: [call("read", { path: "src/total.js" }), fixBug, done] });
  await thread.run();
  const { tools, messages } = thread.modelRequests[0].body;
  expect(JSON.stringify({ tools, messages }).length / 4).toBeLessThanOrEqual(1800);
  expect(thread.modelRequests).toHaveLength(3);
  expectEachExtendsTheLast(thread.modelRequests);
});
