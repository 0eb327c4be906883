import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import type { Status } from "../src/server/api-types.ts";
import { boot, post, useAction, useFresh } from "./lib/api.ts";
import { whole } from "./lib/format.ts";
import { navigate } from "./lib/router.ts";
import { switchTheme } from "./lib/theme.ts";
import { pages } from "./pages.tsx";
import { OutageContext, Problem } from "./parts/notes.tsx";
import { Inline } from "./parts/prose.tsx";

/** A field can go while someone types in it. Until they pause for this long, their keys are not shortcuts. */
const TYPING_PAUSE_MS = 2000;

const links = Object.entries(pages).flatMap(([path, { link }]) =>
  link && (boot.viewer?.isAdmin || !link.isForOperator) ? { ...link, path } : [],
);
let typing: { field: Element; at: number } | undefined;

/** `j` and `k` move through runs or tool calls, `/` searches, and a page's own key opens it. */
function onKey(event: KeyboardEvent): void {
  const { target, key, timeStamp: at } = event;
  const hasLostField = typing && !typing.field.isConnected && at - typing.at < TYPING_PAUSE_MS;
  const field = target instanceof Element && target.matches("input, select, textarea") ? target : undefined;
  typing = field ? { field, at } : hasLostField && typing ? { ...typing, at } : undefined;
  if (typing || event.metaKey || event.ctrlKey || event.altKey) return;

  const link = links.find((candidate) => candidate.key === key);
  if (link) navigate(link.path);
  if (key === "/") {
    event.preventDefault();
    if (location.pathname !== "/runs") navigate("/runs");
    setTimeout(() => document.querySelector<HTMLElement>("[type=search]")?.focus());
  }
  if (key !== "j" && key !== "k") return;
  const stops = [...document.querySelectorAll<HTMLElement>(".run-row, .fold > summary")];
  stops[stops.findIndex((stop) => stop.matches(":focus")) + (key === "j" ? 1 : -1)]?.focus();
}

/** The masthead, and above every page each part of the service that is down. */
export function Frame({ path, children }: { path: string; children: ComponentChildren }) {
  useEffect(() => addEventListener("keydown", onKey), []);
  const status = useFresh<Status>("/api/status");
  const { act, problem } = useAction();
  const signOut = () => act(() => post("/auth/sign-out").then(() => location.assign("/sign-in")));
  const section = `/${path.split("/")[1]}`;
  return (
    <>
      <a class="skip button" href="#content">
        Skip to the content
      </a>
      <header class="masthead">
        <div class="wide">
          <a class="brand" href="/" aria-label="Kody">
            <img src="/assets/icon.svg" alt="" width="24" height="24" />
            <span>Kody</span>
          </a>
          <nav aria-label="Pages">
            {links.map((link) => (
              <a
                key={link.path}
                href={link.path}
                aria-current={link.path === section && "page"}
                aria-keyshortcuts={link.key}
              >
                {link.label}{" "}
                {link.path === "/waiting" && status.data?.waiting ? (
                  <span class="count warn">{whole(status.data.waiting)}</span>
                ) : null}
              </a>
            ))}
            {boot.viewer?.isAdmin && <a href="/queues">Queues</a>}
          </nav>
          <span class="muted who">{boot.viewer?.login}</span>
          <button type="button" class="quiet" onClick={switchTheme} aria-label="Switch between light and dark">
            <svg class="mark" viewBox="0 0 16 16" aria-hidden="true">
              <circle cx="8" cy="8" r="6.5" />
              <path d="M8 1.5a6.5 6.5 0 0 1 0 13z" class="filled" />
            </svg>
          </button>
          <button type="button" class="quiet" onClick={signOut}>
            Sign out
          </button>
        </div>
      </header>
      <main id="content" class="wide stack" tabIndex={-1}>
        <Problem text={problem && `You are still signed in. ${problem}`} />
        <Problem text={status.problem} />
        {status.data?.alerts.map(({ part, text }) => (
          <Problem key={part} text={text} />
        ))}
        {status.data?.capWarning && (
          <p class="notice warn" role="note">
            <Inline text={status.data.capWarning} /> {path !== "/spend" && <a href="/spend">See the spend</a>}
          </p>
        )}
        <OutageContext value={status.problem}>{children}</OutageContext>
      </main>
    </>
  );
}
