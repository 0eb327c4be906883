import type { ProfileFile } from "./schema.ts";
import type { Child, Findings } from "./types.ts";

const ends = ["done", "abort"];

/** A container's children, with routes that are known to lead somewhere. */
export function childrenOf(file: ProfileFile, container: string, findings: Findings): Child[] {
  const children = file.children.map(({ exec = "", next, ...child }) => ({
    ...child,
    exec,
    next: Object.fromEntries(Object.entries(next).map(([action, to]) => [action.trim().toUpperCase(), to])),
  }));
  const names = children.map(({ exec }) => exec);
  const places = [...new Set([...names, ...ends])].filter(Boolean);

  const faults = children.flatMap(({ exec, next }, index) => {
    const found: [key: string, message: string][] = [];
    const key = `children[${index}]`;
    if (!exec) found.push([`${key}.exec`, "is missing; name the command to run"]);
    else if (exec === container) found.push([`${key}.exec`, "is this container itself; name another command"]);
    else if (ends.includes(exec)) found.push([`${key}.exec`, `"${exec}" ends a flow; name a command`]);
    else if (names.indexOf(exec) < index) found.push([`${key}.exec`, `"${exec}" is listed twice; route back to it`]);
    for (const [action, to] of Object.entries(next).filter(([, to]) => !places.includes(to))) {
      found.push([`${key}.next.${action}`, `"${to}" is no child; write one of ${places.join(", ")}`]);
    }
    return found;
  });
  for (const [key, message] of faults) findings.problem(key, message);
  // After a wrong name, these checks would only repeat it in other words.
  if (faults.length === 0) checkPaths(children, findings);
  return children;
}

function checkPaths(children: Child[], findings: Findings): void {
  const [first] = children;
  if (!first) return;
  const fromStart = reachable(children, first.exec);
  for (const [index, { exec }] of children.entries()) {
    const onward = reachable(children, exec);
    if (!fromStart.has(exec)) {
      findings.problem(`children[${index}]`, `no route leads to "${exec}"; add one, or remove the child`);
    } else if (!ends.some((end) => onward.has(end))) {
      findings.problem(`children[${index}].next`, `the flow can never end after "${exec}"; route to done or abort`);
    }
  }
  if (fromStart.has("abort") && !fromStart.has("done")) {
    findings.problem("children", "the flow can never succeed; route an action to done");
  }
}

function reachable(children: Child[], start: string): Set<string> {
  const seen = new Set([start]);
  for (const name of seen) {
    for (const to of Object.values(children.find(({ exec }) => exec === name)?.next ?? {})) seen.add(to);
  }
  return seen;
}
