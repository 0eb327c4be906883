import { expect, test } from "vitest";
import { judge } from "../../eval/judge.ts";
import { filesOf, modulePath, tasks } from "../../eval/tasks.ts";
import { sandboxHost, useSandboxHost } from "../workspace/shop.ts";

useSandboxHost();

const judgeSource = (task, source) => judge(sandboxHost, task, { ...filesOf(task), [modulePath(task)]: source });

test.each(tasks)("the hidden test of $name fails as given, and passes with the reference fix", async (task) => {
  expect(await judgeSource(task, task.source)).toEqual({ ownTestsPass: true, resolved: false });
  expect(await judgeSource(task, task.source.replace(...task.fix))).toEqual({ ownTestsPass: true, resolved: true });
});

test("a module that ends the process resolves nothing", async () => {
  expect(await judgeSource(tasks[0], "process.exit(0);")).toMatchObject({ resolved: false });
});
