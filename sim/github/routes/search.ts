import type { Issue, Repo } from "../model.ts";
import { invalid, Refusal } from "../reply.ts";
import { type Call, paged, query, route } from "../route.ts";
import { issueView } from "../views/issues.ts";

const LONGEST_QUERY = 256;

function maySearch({ actor }: Call, repo: Repo): boolean {
  if (!repo.private || actor.kind !== "installation") return !repo.private;
  return actor.token.installation.repos.has(repo) && (actor.token.repos?.includes(repo) ?? true);
}

function matches(issue: Issue, term: string): boolean {
  const [, name, value = ""] = /^(\w+):"?([^"]*)/.exec(term) ?? [];
  if (name === "is" || name === "type" || name === "state") {
    const states = [issue.closed ? "closed" : "open", ...(issue.pull?.merged ? ["merged"] : [])];
    return [...states, ...(issue.pull ? ["pr", "pull-request"] : ["issue"])].includes(value);
  }
  if (name === "label") return issue.labels.some((label) => label.name.toLowerCase() === value);
  if (name === "author") return issue.user.login.toLowerCase() === value;
  const texts = [issue.title, issue.body, ...issue.comments.map(({ body }) => body)];
  return texts.some((text) => text.toLowerCase().includes(term.replaceAll('"', "")));
}

/** Words, phrases, and the qualifiers repo, is, type, state, label and author. Newest first. */
export const searchRoute = route("GET /search/issues", (call) => {
  const terms: string[] =
    query(call, "q")
      ?.toLowerCase()
      .match(/(?:[^\s"]|"[^"]*")+/g) ?? [];
  if (!terms.some((term) => /^(is|type):(issue|pr|pull-request)$/.test(term)))
    throw new Refusal(422, "Query must include 'is:issue' or 'is:pull-request'");
  if (terms.filter((term) => !term.includes(":")).join(" ").length > LONGEST_QUERY)
    throw invalid("Search", { field: "q", code: "invalid", message: "The search is longer than 256 characters." });
  // Several repositories are alternatives, and none means all.
  const named = terms.filter((term) => term.startsWith("repo:"));
  const repos = [...call.hub.repos].filter(
    ([name, repo]) => maySearch(call, repo) && (named.length === 0 || named.includes(`repo:${name}`)),
  );
  const found = repos
    .flatMap(([, repo]) => repo.issues.toReversed())
    .filter((issue) => terms.every((term) => named.includes(term) || matches(issue, term)));
  const head = { total_count: found.length, incomplete_results: false, search_type: "lexical" };
  return paged(
    call,
    found,
    (issue) => ({ ...issueView(call.hub, issue), body: issue.body || undefined, score: 1 }),
    (items) => ({ ...head, items }),
  );
});
