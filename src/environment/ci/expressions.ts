import { data, Evaluator, type Expr, Lexer, Parser } from "@actions/expressions";
import { ContextAccess, Grouping, IndexAccess, Literal, Logical, Unary } from "@actions/expressions/ast";
import { truthy } from "@actions/expressions/result";
import { LRUCache } from "lru-cache";
import { WORKSPACE_PATH } from "../../sandbox/types.ts";
import { RUNNER_TEMP } from "../script.ts";

/** The contexts that a workflow's own text decides. */
export type Scope = Partial<Record<"matrix" | "env" | "inputs" | "job", unknown>>;

/** Thrown for a value that exists only on GitHub. Its message ends a sentence about the step. */
export class Unknowable extends Error {}

/** A push of Kody's to a pull request. All of it is constant, so no text of a real event gets into a command. */
const constants = {
  github: {
    event_name: "pull_request",
    workspace: WORKSPACE_PATH,
    sha: "HEAD",
    actor: "kody",
    ref: "refs/pull/1/merge",
    ref_type: "branch",
    event: { action: "synchronize", pull_request: { draft: false, labels: [] } },
  },
  runner: { os: "Linux", arch: "X64", temp: RUNNER_TEMP, environment: "github-hosted" },
  strategy: { "job-index": 0, "job-total": 1 },
};

const contexts = [..."matrix env inputs job secrets vars steps needs".split(" "), ...Object.keys(constants)];
const statusFunctions = new Map(
  Object.entries({ success: true, always: true, failure: false, cancelled: false, hashfiles: true }).map(
    ([name, value]) => [name, { name, minArgs: 0, maxArgs: 255, call: () => new data.BooleanData(value) }],
  ),
);

const parsed = new LRUCache<string, Expr>({
  max: 2000,
  memoMethod: (text) => new Parser(new Lexer(text).lex().tokens, contexts, [...statusFunctions.values()]).parse(),
});

/** `github.event.action` for the expression that reads it. */
function pathOf(node: Expr): string {
  if (node instanceof ContextAccess) return node.name.lexeme.toLowerCase();
  if (!(node instanceof IndexAccess)) return "";
  return `${pathOf(node.expr)}.${node.index instanceof Literal ? node.index.literal.coerceString() : "*"}`;
}

const toData = (value: unknown) => JSON.parse(JSON.stringify(value ?? {}), data.reviver) as data.ExpressionData;

class Reader extends Evaluator {
  constructor(
    node: Expr,
    private readonly scope: Scope,
    private readonly isCondition: boolean,
  ) {
    super(node, new data.Dictionary(), statusFunctions);
  }

  override visitContextAccess(node: ContextAccess): data.ExpressionData {
    const name = pathOf(node);
    if (name === "secrets" && !this.isCondition) throw new Unknowable("uses a secret");
    return toData({ ...constants, ...this.scope }[name]);
  }

  override visitIndexAccess(node: IndexAccess): data.ExpressionData {
    const path = pathOf(node);
    const unknown = () => new Unknowable(`needs \`${path}\`, which only GitHub knows`);
    if (/^steps\..*\.cache-hit$/.test(path)) return new data.Null();
    if (/^(steps|needs)\..*\.(outcome|conclusion|result)$/.test(path)) return new data.StringData("success");
    if (/^(steps|needs)\.|^github\.(repository|base_ref)|\.repo\.(full_name|owner|id)/.test(path)) throw unknown();
    const value = super.visitIndexAccess(node);
    if (!this.isCondition && /^(github|vars)\./.test(path) && value.kind === data.Kind.Null) throw unknown();
    return value;
  }
}

function evaluate(text: string, scope: Scope): data.ExpressionData {
  try {
    return new Reader(parsed.memo(text), scope, false).evaluate();
  } catch (error) {
    if (error instanceof Unknowable) throw error;
    throw new Unknowable(`has an expression that Kody cannot read: ${(error as Error).message}`);
  }
}

const placeholder = /\$\{\{((?:'[^']*'|[^'}]){1,2000})\}\}/g;
const soleExpression = (text: string) => new RegExp(`^${placeholder.source}$`).exec(text.trim())?.[1];

export function expand(text: string, scope: Scope): string {
  return text.replace(placeholder, (_, inner: string) => evaluate(inner, scope).coerceString());
}

/** For names and other text that may as well have a gap. */
export function expandLoosely(text: string, scope: Scope, gap = ""): string {
  return text.replace(placeholder, (whole) => attempt(() => expand(whole, scope)) ?? gap);
}

/** Expands every string in a value. One that is a single expression may become a list or a map. */
export function expandValue(value: unknown, scope: Scope): unknown {
  return JSON.parse(JSON.stringify(value ?? null), (_, item) => {
    if (typeof item !== "string") return item;
    const sole = soleExpression(item);
    if (sole === undefined) return expandLoosely(item, scope);
    return attempt(() => JSON.parse(JSON.stringify(evaluate(sole, scope), data.replacer))) ?? null;
  });
}

/** The entries that can be worked out. The others are unset, as secrets are on a pull request from a fork. */
export function expandKnown(map: Record<string, string>, scope: Scope): Record<string, string> {
  const entries = Object.entries(map).map(([name, text]) => [name, attempt(() => expand(text, scope))] as const);
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== undefined));
}

function attempt<Value>(compute: () => Value): Value | undefined {
  try {
    return compute();
  } catch (error) {
    if (error instanceof Unknowable) return undefined;
    throw error;
  }
}

/** Whether an `if` holds. Undefined where that depends on what only GitHub knows, or it cannot be read. */
export function holds(condition: string, scope: Scope): boolean | undefined {
  const decide = (node: Expr): boolean | undefined => {
    if (node instanceof Grouping) return decide(node.group);
    if (node instanceof Unary) {
      const inner = decide(node.expr);
      return inner === undefined ? undefined : !inner;
    }
    if (node instanceof Logical) {
      const [parts, decisive] = [node.args.map(decide), node.operator.lexeme === "||"];
      return parts.includes(decisive) ? decisive : parts.includes(undefined) ? undefined : !decisive;
    }
    return attempt(() => truthy(new Reader(node, scope, true).evaluate()));
  };
  try {
    return decide(parsed.memo(condition.replace(placeholder, "($1)")));
  } catch {
    return undefined;
  }
}
