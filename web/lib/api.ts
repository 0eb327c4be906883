import { useEffect, useState } from "preact/hooks";
import type { Boot } from "../../src/server/api-types.ts";

const REFRESH_MS = 3000;
const PATIENCE_MS = 10_000;

export const boot: Boot = JSON.parse(document.getElementById("boot")?.textContent ?? "");

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status = 0,
    /** The value of the request that was refused. */
    readonly field?: string,
  ) {
    super(message);
  }
}

async function send<T>(path: string, init: RequestInit): Promise<T> {
  const response = await fetch(path, init).catch(() => {
    throw new ApiError("Kody cannot be reached.");
  });
  if (response.ok) return response.json();
  if (response.status === 401)
    location.assign(`/sign-in?${new URLSearchParams({ next: location.pathname + location.search })}`);
  const { error, field } = await response.json().catch(() => ({ error: `Kody answered with ${response.status}.` }));
  throw new ApiError(error, response.status, field);
}

export function get<T>(path: string, signal: AbortSignal): Promise<T> {
  return send(path, { signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]) });
}

export function post<T>(path: string, body: object = {}): Promise<T> {
  const headers = { "content-type": "application/json", "x-csrf-token": boot.csrfToken };
  return send(path, { method: "POST", headers, body: JSON.stringify(body) });
}

/** A page in the background asks for nothing: browsers allow a site only a few connections. */
export function useVisible(): boolean {
  const [visible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const update = () => setVisible(!document.hidden);
    document.addEventListener("visibilitychange", update);
    return () => document.removeEventListener("visibilitychange", update);
  }, []);
  return visible;
}

/** An answer that is kept fresh. The last one stays while the next is loading, and goes if that fails: it may be untrue by now. */
export function useFresh<T>(path: string): { data?: T; problem?: string } {
  return useAnswer<T>(path, () => true);
}

/** For a form, which must outlast an outage with all that was typed: it is asked for only until it has come. */
export function useLoaded<T>(path: string): { data?: T; problem?: string } {
  return useAnswer<T>(path, (data) => data === undefined);
}

export function useAnswer<T>(path: string, asksAgain: (data: T | undefined) => boolean) {
  const [state, setState] = useState<{ data?: T; problem?: string }>({});
  const visible = useVisible();
  useEffect(() => {
    if (!visible || !asksAgain(state.data)) return;
    const left = new AbortController();
    let timer = 0;
    async function load() {
      const next: typeof state = await get<T>(path, left.signal).then(
        (data) => ({ data }),
        (error: Error) => ({ problem: error.message }),
      );
      if (left.signal.aborted) return;
      setState(next);
      if (asksAgain(next.data)) timer = window.setTimeout(load, REFRESH_MS);
    }
    load();
    return () => {
      left.abort();
      clearTimeout(timer);
    };
  }, [path, visible]);
  return state;
}

/** For a button or a form: whether its request is under way, and why the last one failed. */
export function useAction() {
  const [state, setState] = useState<{ busy?: boolean; problem?: string }>({});
  function act(work: () => Promise<unknown>): void {
    setState({ busy: true });
    work().then(
      () => setState({}),
      (error: Error) => setState({ problem: error.message }),
    );
  }
  return { ...state, act };
}
