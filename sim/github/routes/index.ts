import { graphqlRoute } from "../graphql/index.ts";
import { type Route, route } from "../route.ts";
import { appRoutes } from "./app.ts";
import { contentRoutes } from "./contents.ts";
import { gitDataRoutes } from "./git-data.ts";
import { issueRoutes } from "./issues.ts";
import { labelRoutes } from "./labels.ts";
import { pullRoutes } from "./pulls.ts";
import { reactionRoutes } from "./reactions.ts";
import { repoRoutes } from "./repos.ts";

export function allRoutes(): Route[] {
  return [
    ...appRoutes,
    ...contentRoutes,
    ...gitDataRoutes,
    ...issueRoutes,
    ...labelRoutes,
    ...pullRoutes,
    ...reactionRoutes,
    ...repoRoutes,
    graphqlRoute,
    route("GET /_sim/requests", ({ hub }) => hub.requests),
  ];
}
