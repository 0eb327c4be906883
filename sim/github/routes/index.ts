import { graphqlRoute } from "../graphql/index.ts";
import { type Route, route } from "../route.ts";
import { actionRoutes } from "./actions.ts";
import { appRoutes } from "./app.ts";
import { checkRoutes } from "./checks.ts";
import { commitRoutes } from "./commits.ts";
import { contentRoutes } from "./contents.ts";
import { gitDataRoutes } from "./git-data.ts";
import { hookRoutes } from "./hooks.ts";
import { issueRoutes } from "./issues.ts";
import { labelRoutes } from "./labels.ts";
import { manifestRoutes } from "./manifest.ts";
import { mergeRoutes } from "./merges.ts";
import { oauthRoutes } from "./oauth.ts";
import { protectionRoutes } from "./protection.ts";
import { pullRoutes } from "./pulls.ts";
import { reactionRoutes } from "./reactions.ts";
import { releaseRoutes } from "./releases.ts";
import { repoRoutes } from "./repos.ts";
import { reviewRoutes } from "./reviews.ts";
import { searchRoute } from "./search.ts";

export function allRoutes(): Route[] {
  return [
    ...actionRoutes,
    ...appRoutes,
    ...checkRoutes,
    ...commitRoutes,
    ...contentRoutes,
    ...gitDataRoutes,
    ...hookRoutes,
    ...issueRoutes,
    ...labelRoutes,
    ...mergeRoutes,
    ...protectionRoutes,
    ...pullRoutes,
    ...reactionRoutes,
    ...releaseRoutes,
    ...repoRoutes,
    ...reviewRoutes,
    ...manifestRoutes(),
    ...oauthRoutes(),
    searchRoute,
    graphqlRoute(),
    route("GET /_sim/requests", ({ hub }) => hub.requests),
  ];
}
