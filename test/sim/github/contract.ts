import { buildSchema, getNamedType, isInputObjectType, isObjectType } from "graphql";
import { expect, onTestFinished, test } from "vitest";
import { typeDefinitions } from "../../../sim/github/graphql/schema.ts";
import { startGitHub } from "../../../sim/github/index.ts";
import { person } from "../../../sim/github/person.ts";
import { publishedSchema, validateTraffic } from "../../support/openapi.ts";
import { jwt } from "./setup.ts";

test("the validator reports each kind of wrong request", async () => {
  const github = await startGitHub();
  onTestFinished(() => github.close());
  const contract = validateTraffic(github);
  const repo = await person(github, "ana").createRepo({ name: "shop" });
  const path = `/app/installations/${github.installation("ana").id}/access_tokens`;
  const kody = repo.as((await person(github, jwt(github)).request("POST", path)).token);
  expect(contract.violations).toEqual([]);

  await Promise.allSettled([
    kody.request("GET", "/nowhere"),
    kody.request("GET", "/pulls?state=merged&colour=red"),
    kody.request("POST", "/issues", { titel: "Hi" }),
    kody.person.request("POST", "/graphql", { query: "{ nothing }" }),
    kody.person.request("POST", "/graphql", { query: "{ meta { isPasswordAuthenticationVerifiable } }" }),
  ]);
  const found = contract.violations.join("\n");
  for (const words of [
    "no such route",
    "parameter state",
    "parameter colour",
    "property 'title'",
    "field titel",
    '"nothing"',
    "could not run",
  ]) {
    expect(found).toContain(words);
  }
});

test("the validator reports a wrong reply and a wrong webhook", () => {
  const reply = { kind: "request", method: "GET", path: "/user", route: "/user", status: 200, reply: { login: 1 } };
  const webhook = { kind: "webhook", event: "issues", payload: { action: "opened" } };
  const contract = validateTraffic({ observe: (observer) => [reply, webhook].map(observer) });
  expect(contract.violations).toEqual([
    expect.stringContaining("GET /user: reply"),
    expect.stringContaining("webhook issues.opened"),
  ]);
});

test("every GraphQL field that the simulator serves is one of GitHub's, with its type", () => {
  const types = Object.values(buildSchema(typeDefinitions).getTypeMap()).filter(
    (type) => isObjectType(type) || isInputObjectType(type),
  );
  const differing = types.flatMap((type) =>
    Object.values(type.getFields())
      .filter(({ name, type: ours }) => {
        const theirs = publishedSchema().getType(type.name)?.getFields()[name]?.type;
        return !theirs || (name !== "databaseId" && getNamedType(theirs).name !== getNamedType(ours).name);
      })
      .map(({ name }) => `${type.name}.${name}`),
  );
  expect(differing).toEqual([]);
});
