import { expect, test } from "vitest";
import { useGitHub } from "./setup.ts";

const sim = useGitHub();

test("comments are written, edited and deleted, and each write comes back as a webhook", async () => {
  const { github, repo, kody } = await sim.scene();
  await repo.openIssue({ title: "Broken" });
  github.setAssociation(repo.fullName, "bo", "MEMBER");
  expect(await repo.as("bo").comment(1, "hi")).toMatchObject({
    author_association: "MEMBER",
    performed_via_github_app: null,
  });
  const own = await kody.comment(1, "Working");
  expect(own).toMatchObject({ user: { login: "kody[bot]", type: "Bot" }, performed_via_github_app: { slug: "kody" } });

  const path = `/issues/comments/${own.id}`;
  await expect(repo.as("bo").request("PATCH", path, { body: "x" })).rejects.toThrow("403");
  await repo.request("PATCH", path, { body: "Forged" });
  expect(await kody.request("GET", path)).toMatchObject({ body: "Forged", user: { login: "kody[bot]" } });
  await kody.request("DELETE", path);
  await expect(kody.request("GET", path)).rejects.toThrow("404");
  expect(await sim.eventNames()).toEqual([
    ...["issue_comment.created", "issue_comment.created", "issue_comment.deleted", "issue_comment.edited"],
    "issues.opened",
  ]);
});

test("a comment holds 65,536 characters, and lists are paged", async () => {
  const { repo, kody } = await sim.scene();
  await repo.openIssue({ title: "Long" });
  await kody.comment(1, "😀".repeat(65_536));
  await expect(kody.comment(1, "x".repeat(65_537))).rejects.toThrow("Body is too long (maximum is 65536 characters)");
  for (let i = 0; i < 101; i++) await repo.comment(1, `${i}`);
  expect(await kody.request("GET", "/issues/1/comments")).toHaveLength(30);
  expect(await kody.request("GET", "/issues/1/comments?per_page=500")).toHaveLength(100);
  expect((await kody.comments(1)).at(-1).body).toBe("100");
});

test("a lock stops the App's comments and everyone's reactions, but no writer's comment and no label", async () => {
  const { repo, kody } = await sim.scene();
  await repo.openIssue({ title: "Heated" });
  await repo.request("PUT", "/issues/1/lock");
  expect((await kody.issue(1)).locked).toBe(true);
  for (const who of [kody, repo.as("stranger")]) await expect(who.comment(1, "Hi")).rejects.toThrow(/403.*is locked/);
  await expect(repo.request("POST", "/issues/1/reactions", { content: "eyes" })).rejects.toThrow("403");
  await repo.comment(1, "Calm down.");
  await kody.label(1, "kody:done");
  await repo.request("DELETE", "/issues/1/lock");
  await kody.comment(1, "Hi");
});

test("a repeated reaction is a 200 and changes nothing", async () => {
  const { repo, kody } = await sim.scene();
  for (const post of [await repo.openIssue({ title: "Hi" }), await repo.comment(1, "@kody help")]) {
    const react = () => kody.person.fetch("POST", `${post.url}/reactions`, { content: "eyes" });
    const [first, again] = [await react(), await react()];
    expect([first.status, again.status, await repo.reactions(post)]).toEqual([201, 200, ["eyes"]]);
    await kody.person.request("DELETE", `${post.url}/reactions/${(await first.json()).id}`);
    expect(await repo.reactions(post)).toEqual([]);
  }
});

test("labels are made, set and removed", async () => {
  const { repo, kody } = await sim.scene();
  await repo.as("stranger").openIssue({ title: "Hi", labels: ["kody"] });
  expect(await repo.labels(1)).toEqual([]);
  await expect(kody.request("POST", "/labels", { name: "x", color: "#ffffff" })).rejects.toThrow("422");
  await kody.request("POST", "/labels", { name: "kody:running", color: "ffffff" });
  await expect(kody.request("POST", "/labels", { name: "Kody:Running" })).rejects.toThrow("already_exists");
  await kody.request("PATCH", "/labels/kody%3Arunning", { color: "000000" });
  expect(await kody.request("GET", "/labels/kody%3Arunning")).toMatchObject({ color: "000000" });
  await kody.request("PUT", "/issues/1/labels", { labels: ["bug"] });
  await kody.label(1, "kody:running");
  await kody.request("DELETE", "/issues/1/labels/kody%3Arunning");
  await expect(kody.request("DELETE", "/issues/1/labels/kody%3Arunning")).rejects.toThrow("404");
  expect(await kody.list("/issues/1/labels")).toMatchObject([{ name: "bug" }]);
  expect(await kody.list("/labels")).toHaveLength(2);
  await kody.request("DELETE", "/labels/bug");
  expect(await repo.labels(1)).toEqual([]);
  expect(await sim.eventNames()).toEqual(["issues.labeled", "issues.labeled", "issues.opened", "issues.unlabeled"]);
});

test("issues are edited, closed, reopened and listed", async () => {
  const { repo, kody } = await sim.scene();
  await repo.openIssue({ title: "One", labels: ["bug"] });
  await repo.openIssue({ title: "Two" });
  const titles = async (query) => (await kody.list(`/issues?${query}`)).map(({ title }) => title);
  await repo.request("PATCH", "/issues/2", { title: "Second", body: "More", state: "closed" });
  expect([await titles("state=open"), await titles("state=all")]).toEqual([["One"], ["Second", "One"]]);
  await repo.request("PATCH", "/issues/2", { state: "open" });
  expect(await titles("labels=bug")).toEqual(["One"]);
  expect(await sim.eventNames()).toEqual(expect.arrayContaining(["issues.edited", "issues.closed", "issues.reopened"]));
});

test("a search names the kind that it wants, and finds issues by their words", async () => {
  const { repo } = await sim.scene();
  await repo.openIssue({ title: "Totals are rounded down" });
  await repo.openIssue({ title: "Broken" });
  const search = (words) =>
    repo.person.request("GET", `/search/issues?q=${encodeURIComponent(`repo:${repo.fullName} ${words}`)}`);
  await expect(search("rounded")).rejects.toThrow("422");
  expect(await search("is:issue rounded")).toMatchObject({ total_count: 1, items: [{ number: 1 }] });
});
