import { useEffect, useLayoutEffect, useState } from "preact/hooks";

const PAGES = /^\/(runs(\/\w+)?)?$/;

export function navigate(address: string): void {
  const { pathname } = location;
  history.pushState(null, "", address);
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
  if (!link || !isPlainClick || link.hash || link.origin !== location.origin || !PAGES.test(link.pathname)) return;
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
