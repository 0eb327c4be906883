import type { ComponentChildren } from "preact";
import type { PagePath } from "../src/server/page-paths.ts";
import { HealthPage } from "./health-page.tsx";
import { OverviewPage } from "./overview/page.tsx";
import { RepositoriesPage } from "./repositories-page.tsx";
import { ResultsPage } from "./results-page.tsx";
import { RunPage } from "./run/page.tsx";
import { RunsPage } from "./runs-page.tsx";
import { SettingsPage } from "./settings/page.tsx";
import { SpendPage } from "./spend-page.tsx";
import { WaitingPage } from "./waiting-page.tsx";

export interface Page {
  /** `params` has the path's `:name` parts. */
  show(query: URLSearchParams, params: Record<string, string>): ComponentChildren;
  /** Its link in the masthead, and the key that opens it. */
  link?: { label: string; key?: string; isForOperator?: true };
}

/** In the masthead's order. To add a page, add its path to `pagePaths` and an entry here. */
export const pages: Record<PagePath, Page> = {
  "/": { link: { label: "Overview", key: "o" }, show: (query) => <OverviewPage query={query} /> },
  "/waiting": { link: { label: "Waiting", key: "w" }, show: (query) => <WaitingPage query={query} /> },
  "/runs": { link: { label: "Runs", key: "r" }, show: (query) => <RunsPage query={query} /> },
  "/runs/:id": { show: (query, { id = "" }) => <RunPage key={id} id={id} tab={query.get("tab")} /> },
  "/repositories": { link: { label: "Repositories" }, show: (query) => <RepositoriesPage query={query} /> },
  "/results": { link: { label: "Results" }, show: (query) => <ResultsPage query={query} /> },
  "/spend": { link: { label: "Spend" }, show: (query) => <SpendPage query={query} /> },
  "/settings": { link: { label: "Settings", isForOperator: true }, show: (query) => <SettingsPage query={query} /> },
  "/health": { link: { label: "Health", isForOperator: true }, show: () => <HealthPage /> },
};
