import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { boot, post, useAction } from "../lib/api.ts";
import { navigate } from "../lib/router.ts";
import { Problem } from "./notes.tsx";

/** With no choice of the reader's own, the system's applies. */
export function applyTheme(): void {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
}

function switchTheme(): void {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.getItem("theme") ?? system) === "dark" ? "light" : "dark";
  if (next === system) localStorage.removeItem("theme");
  else localStorage.setItem("theme", next);
  applyTheme();
}

/** `j` and `k` move through runs or tool calls, and `o` and `r` go to the overview and the runs. */
function onKey(event: KeyboardEvent): void {
  const isTyping = event.target instanceof Element && event.target.matches("input, select, textarea");
  if (isTyping || event.metaKey || event.ctrlKey || event.altKey) return;
  if (event.key === "o") navigate("/");
  if (event.key === "r") navigate("/runs");
  if (event.key !== "j" && event.key !== "k") return;
  const stops = [...document.querySelectorAll<HTMLElement>(".run-row, .fold > summary")];
  const at = stops.findIndex((stop) => stop.matches(":focus"));
  stops[at + (event.key === "j" ? 1 : -1)]?.focus();
}

export function Frame({ path, children }: { path: string; children: ComponentChildren }) {
  useEffect(() => addEventListener("keydown", onKey), []);
  const { act, problem } = useAction();
  const signOut = () => act(() => post("/auth/sign-out").then(() => location.assign("/sign-in")));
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
            <a href="/" aria-current={path === "/" && "page"} aria-keyshortcuts="o">
              Overview
            </a>
            <a href="/runs" aria-current={path.startsWith("/runs") && "page"} aria-keyshortcuts="r">
              Runs
            </a>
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
        {children}
      </main>
    </>
  );
}
