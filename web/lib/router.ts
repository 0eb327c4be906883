import { useEffect, useLayoutEffect, useState } from "preact/hooks";

import { type PagePath, pagePaths } from "../../src/server/page-paths.ts";

/** The page at a path, with the values of its `:name` parts. */
export function routeOf(pathname: string): { path: PagePath; params: Record<string, string> } | undefined {
  for (const path of pagePaths) {
    const match = new RegExp(`^${path.replace(/:(\w+)/g, "(?<$1>[^/]+)")}$`).exec(pathname);
    if (match) return { path, params: { ...match.groups } };
  }
  return undefined;
}

/** A whole number from 1 in the address. Anything else there is as good as nothing. */
export function numberIn(query: URLSearchParams, name: string, most = 1e6): number | undefined {
  const value = Number(query.get(name));
  return Number.isInteger(value) && value >= 1 && value <= most ? value : undefined;
}

/** `replace` leaves no step for Back, as each letter of a search should not. */
export function navigate(address: string, { replace = false } = {}): void {
  const { pathname } = location;
  history[replace ? "replaceState" : "pushState"](null, "", address);
  if (location.pathname !== pathname) scrollTo(0, 0);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** The current address with some of its query changed. An empty value is left out. */
export function withQuery(changes: Record<string, string | number>): string {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries(changes)) {
    if (value) url.searchParams.set(name, String(value));
    else url.searchParams.delete(name);
  }
  return url.pathname + url.search;
}

function followLink(event: MouseEvent): void {
  const link = event.target instanceof Element && event.target.closest("a");
  const isPlainClick = event.button === 0 && !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);
  if (!link || !isPlainClick || link.hash || link.origin !== location.origin || !routeOf(link.pathname)) return;
  event.preventDefault();
  navigate(link.href);
}

/** The page's address. Links between the dashboard's pages change it without a reload. */
export function useAddress(): URL {
  const [address, setAddress] = useState(location.href);
  useLayoutEffect(() => {
    addEventListener("popstate", () => setAddress(location.href));
    addEventListener("click", followLink);
  }, []);
  return new URL(address);
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Kody`;
  }, [title]);
}
