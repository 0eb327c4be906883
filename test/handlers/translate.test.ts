import { expect, test } from "vitest";
import { translate } from "../../src/handlers/translate.ts";

function opened({ author, sender, changes = undefined }) {
  const issue = { id: 1, number: 1, title: "Ship", body: "@kody release", user: { login: author }, updated_at: "" };
  const repository = { id: 1, name: "shop", owner: { login: "ana" }, default_branch: "main", private: false };
  const payload = { action: "opened", installation: { id: 1 }, repository, issue, sender: { login: sender }, changes };
  return translate({ name: "issues", id: "1", payload }, 1);
}

test("an issue's body is a command only from the person who wrote it there", () => {
  expect(opened({ author: "ana", sender: "ana" })).toMatchObject([{ kind: "command" }]);
  expect(opened({ author: "stranger", sender: "ana" })).toEqual([]);
  expect(opened({ author: "ana", sender: "ana", changes: { old_issue: { number: 7 } } })).toEqual([]);
});
