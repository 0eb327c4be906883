import { useState } from "preact/hooks";
import type { SignInProblem } from "../src/server/api-types.ts";
import { boot, post, useAction } from "./lib/api.ts";
import { useTitle } from "./lib/router.ts";
import { Problem } from "./parts/notes.tsx";

const problems = new Map<string, string>(
  Object.entries({
    link: "That link has been used or has expired. Sign in here instead.",
    expired: "That sign-in took too long, or began in another browser. Try again.",
    declined: "The sign-in was declined on GitHub.",
    "no-access": "That account cannot write to any repository where Kody is installed. Ask a maintainer for access.",
    github: "GitHub did not complete the sign-in. Try again; if it keeps failing, Kody's log has the cause.",
  } satisfies Record<SignInProblem, string>),
);

export function SignInPage({ query }: { query: URLSearchParams }) {
  const [token, setToken] = useState("");
  const { act, busy, problem } = useAction();
  const next = query.get("next") ?? "/";
  useTitle("Sign in");

  function submit(event: Event) {
    event.preventDefault();
    act(async () => location.assign((await post<{ next: string }>("/auth/token", { token, next })).next));
  }

  return (
    <main class="narrow stack sign-in">
      <img src="/assets/icon.svg" alt="" width="40" height="40" />
      <h1>Sign in to Kody</h1>
      <Problem text={problem ?? problems.get(query.get("problem") ?? "")} />
      <form class="card stack" onSubmit={submit}>
        {boot.gitHubSignIn && (
          <>
            <a class="button primary" href={`${boot.gitHubSignIn}?${new URLSearchParams({ next })}`}>
              Sign in with GitHub
            </a>
            <p class="muted">
              If GitHub answers 404, the App is private and you are not a member of its owner. Its operator can make it
              public.
            </p>
            <p class="divider muted">or, as the operator</p>
          </>
        )}
        <label>
          Admin token
          <input
            type="password"
            autocomplete="current-password"
            required
            value={token}
            onInput={(event) => setToken(event.currentTarget.value)}
          />
        </label>
        <button type="submit" class={boot.gitHubSignIn ? "" : "primary"} disabled={busy}>
          Sign in with the token
        </button>
      </form>
      <p class="muted">
        The token is <code>KODY_ADMIN_TOKEN</code>. If that is unset, Kody says at start which file holds it.
      </p>
    </main>
  );
}
