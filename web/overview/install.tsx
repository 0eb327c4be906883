import type { Installation } from "../../src/server/health/types.ts";
import { useAnswer } from "../lib/api.ts";

/** For the operator, until the App is installed somewhere. */
export function InstallOffer() {
  const installUrl = useAnswer<Installation>("/api/installation", (answer) => Boolean(answer?.installUrl ?? !answer))
    .data?.installUrl;
  if (!installUrl) return null;
  return (
    <section class="card stack">
      <h2>Install the App</h2>
      <p>
        Choose the repositories that Kody may work in. Then comment <code>@kody implement</code> on an issue.
      </p>
      <div>
        <a class="button primary" href={installUrl}>
          Install on GitHub
        </a>
      </div>
    </section>
  );
}
