import { runInNewContext } from "node:vm";
import type { Nodes, Root } from "mdast";
import { fromMarkdown } from "mdast-util-from-markdown";

/** Up to this length even the worst text parses quickly, so no clock has a say in how it is read. */
const alwaysQuick = 2000;

/** Anyone can write a comment, so reading gets little time. Kody's own posts get more: giving up spoils their layout. */
export const parseLimitMs = { reading: 750, posting: 4000 };

// Emphasis changes nothing that Kody asks of a text, and is the slowest part to parse.
const options = { extensions: [{ disable: { null: ["attention"] } }] };

export interface Located {
  node: Nodes;
  start: number;
  end: number;
}

/**
 * The outermost nodes of these types, in order. Deep nesting and unmatched brackets take the parser quadratic
 * time, so it runs under a time limit. Past that the answer is undefined, and each caller has a careful reading.
 */
export function findNodes(
  markdown: string,
  types: readonly Nodes["type"][],
  timeout = parseLimitMs.reading,
): Located[] | undefined {
  // The parser skips a BOM without counting it, which would shift every offset.
  const skipped = markdown.startsWith("\uFEFF") ? 1 : 0;
  const parse = () => fromMarkdown(markdown, options);
  let root: Root;
  try {
    root = markdown.length <= alwaysQuick ? parse() : runInNewContext("parse()", { parse }, { timeout });
  } catch {
    return undefined;
  }

  const found: Located[] = [];
  const pending: Nodes[] = [root];
  for (let node = pending.pop(); node; node = pending.pop()) {
    if (types.includes(node.type)) {
      const { start, end } = node.position ?? {};
      found.push({ node, start: (start?.offset ?? 0) + skipped, end: (end?.offset ?? 0) + skipped });
    } else if ("children" in node) {
      for (const child of node.children.toReversed()) pending.push(child);
    }
  }
  return found;
}

/** Rewrites the nodes' source and the text between them, each in its own way. */
export function rewrite(
  markdown: string,
  nodes: Located[],
  change: { inside?(source: string, node: Nodes): string; between?(source: string): string },
): string {
  const { inside = (source) => source, between = (source) => source } = change;
  let result = "";
  let position = 0;
  for (const { node, start, end } of nodes) {
    result += between(markdown.slice(position, start)) + inside(markdown.slice(start, end), node);
    position = end;
  }
  return result + between(markdown.slice(position));
}
