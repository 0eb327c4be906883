import { useEffect, useRef, useState } from "preact/hooks";
import type { RunEvents, RunView, TranscriptEntry } from "../../src/server/api-types.ts";
import { type ApiError, get, useVisible } from "../lib/api.ts";

const RECONNECT_MS = 2000;
/** Each look at a run that is out of sight costs a request to GitHub, so they grow rarer. */
const RAREST_LOOK_MS = 60_000;

interface LiveRun {
  view?: RunView;
  transcript: TranscriptEntry[];
  patch: string;
  /** It does not exist, or the viewer may not see it. */
  isGone?: boolean;
  isOffline?: boolean;
}

/** Follows a run's events. After a break it goes on from the last entry that it has. */
export function useRun(id: string): LiveRun {
  const [state, setState] = useState<LiveRun>({ transcript: [], patch: "" });
  const position = useRef("0");
  const visible = useVisible();

  useEffect(() => {
    if (!visible) return;
    const left = new AbortController();
    const change = (part: Partial<LiveRun>) => setState((last) => ({ ...last, ...part }));
    let source: EventSource;
    let timer = 0;
    let misses = 0;

    function on<Name extends keyof RunEvents>(name: Name, take: (data: RunEvents[Name], place: string) => void) {
      source.addEventListener(name, (event) => take(JSON.parse(event.data), event.lastEventId));
    }

    /** A stream does not say why it failed, and a plain request does. One that is signed out goes to sign in. */
    async function recover() {
      source.close();
      const failure = await get(`/api/runs/${id}?from=${position.current}`, left.signal).then(
        () => undefined,
        (error: ApiError) => error,
      );
      if (left.signal.aborted) return;
      if (failure?.status === 404) {
        position.current = "0";
        setState({ transcript: [], patch: "", isGone: true });
      } else {
        change({ isOffline: failure !== undefined });
      }
      // Even a run that is not there may come into sight, when the viewer is given access.
      misses = failure?.status === 404 ? misses + 1 : 0;
      timer = window.setTimeout(connect, Math.min(RECONNECT_MS * Math.max(1, misses), RAREST_LOOK_MS));
    }

    function connect() {
      source = new EventSource(`/api/runs/${id}/events?from=${position.current}`);
      on("run", (view) => change({ view, isOffline: false, isGone: false }));
      on("patch", (patch) => change({ patch }));
      on("transcript", (entries, place) => {
        position.current = place;
        setState((last) => ({ ...last, transcript: [...last.transcript, ...entries] }));
      });
      on("gone", recover);
      source.onerror = recover;
    }

    connect();
    return () => {
      left.abort();
      source.close();
      clearTimeout(timer);
    };
  }, [id, visible]);

  return state;
}
