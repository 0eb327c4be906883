import { providerPresets } from "../../models/index.ts";
import { html, Markup, page } from "../html.ts";
import { type manifestFor, NOWHERE } from "./manifest.ts";

const STEPS = ["Create the App", "Choose a model", "Install it"];

function stepPage(step: number, title: string, content: Markup, problem?: string): Markup {
  const names = STEPS.map((name, at) => [
    at > 0 && " › ",
    at === step ? html`<strong aria-current="step">${name}</strong>` : name,
  ]);
  return page(title, content, { above: html`<p class="muted">${names}</p>`, problem });
}

interface Field {
  name: string;
  label: string;
  help: string;
  value?: string | undefined;
  type?: "url" | "password";
  placeholder?: string;
  /** The variable that has settled it already. */
  setBy?: string | false;
}

function field({ name, label, help, value, type, placeholder, setBy }: Field): Markup {
  return html`<label>${label}
    <input name="${name}" type="${type ?? "text"}" value="${value}" placeholder="${placeholder}"
      autocomplete="${type === "password" ? "off" : "on"}" autocapitalize="off" spellcheck="false" ${setBy && html`readonly`}>
    <span class="muted">${setBy ? `Set by ${setBy}.` : help}</span>
  </label>`;
}

export function closedPage(): Markup {
  return page(
    "Kody is not set up yet",
    html`<p>Open the link that <code>kody serve</code> printed when it started. With Docker Compose,
      <code>docker compose logs web</code> shows it. Each start prints a new link, and the earlier ones stop working.</p>`,
  );
}

export function appPage(
  action: string,
  values: Record<string, string | undefined>,
  isFixed: (variable: string) => boolean,
  problem?: string,
): Markup {
  const setting = (name: string) => ({ name, value: values[name], type: "url", setBy: isFixed(name) && name }) as const;
  return stepPage(
    0,
    "Set up Kody",
    html`<p>Kody works through a GitHub App that belongs to you. Its keys stay on this server.</p>
    <form class="card stack" method="post" action="${action}">
      ${field({ name: "organization", label: "Organisation", value: values.organization, help: "The one that owns your repositories. Leave it empty for your personal account." })}
      ${field({ ...setting("GITHUB_SERVER_URL"), label: "GitHub's address", help: "Change it only for Enterprise Server." })}
      ${field({ ...setting("KODY_PUBLIC_URL"), label: "Kody's address", help: "Where people find Kody. If GitHub cannot reach it, Kody fetches its events from GitHub instead." })}
      ${
        (values.doubted ?? values.confirmedAddress) &&
        html`<label class="check"><input type="checkbox" name="confirmedAddress" value="${values.doubted ?? values.confirmedAddress}" ${!values.doubted && html`checked`}>
        That address is right, and will lead to this Kody</label>`
      }
      <label class="check"><input type="checkbox" name="isPrivate" ${values.isPrivate && html`checked`}>
        That address works only inside our network or VPN</label>
      ${field({ ...setting("WEBHOOK_PROXY_URL"), label: "Webhook relay (optional)", help: "A smee.io channel, for quicker replies when GitHub cannot reach Kody. Whoever knows its address can read your events." })}
      <label class="check"><input type="checkbox" name="withWorkflows" ${values.withWorkflows && html`checked`}>
        Give the App the Workflows permission</label>
      <p class="muted">Without it, GitHub lets Kody merge no pull request that edits a workflow, and can refuse its pushes
        to a very large repository. The agent's own edits to workflows are held back either way.</p>
      <label class="check"><input type="checkbox" name="isPublicApp" ${values.isPublicApp && html`checked`}>
        Let outside collaborators sign in to the dashboard</label>
      <p class="muted">Otherwise GitHub lets in only your organisation's members or, for a personal account, you. This makes
        the App public. Anyone can then install it, and Kody still serves only you.</p>
      <button class="primary">Continue</button>
    </form>`,
    problem,
  );
}

export function confirmPage(action: string, manifest: Awaited<ReturnType<typeof manifestFor>>, back: string): Markup {
  const hook = manifest.hook_attributes.url;
  const allowedTo = (wanted: string) =>
    Object.entries(manifest.default_permissions)
      .flatMap(([name, level]) => (level === wanted ? name.replace("_", " ") : []))
      .join(", ");
  return stepPage(
    0,
    "Create the App on GitHub",
    html`<form class="card stack" method="post" action="${action}">
      <input type="hidden" name="manifest" value="${JSON.stringify(manifest)}">
      <p>In the repositories that you choose, the App may <strong>write</strong> ${allowedTo("write")}, and
        <strong>read</strong> ${allowedTo("read")}. It cannot change ${manifest.default_permissions.workflows ? "" : "workflows or "}settings.</p>
      ${
        hook === NOWHERE
          ? html`<p class="notice">GitHub cannot reach <code>${manifest.url}</code>, so Kody will fetch its events from
              GitHub's list of deliveries, which can lag by minutes. GitHub will list each one as failed, and that is expected.</p>
              <p>If GitHub refuses the hook URL, it has created nothing. Open the set-up link again, and give a webhook relay.</p>`
          : html`<p>GitHub will send its events to <code>${hook}</code>. If it refuses that hook URL, it has created nothing.
              Open the set-up link again, and say that the address works only inside your network.</p>`
      }
      <p class="muted">GitHub lets you change the App's name, and then sends you back here.</p>
      <button class="primary">Continue to GitHub</button>
      <a class="button" href="${back}">Back</a>
    </form>`,
  );
}

export function modelPage(
  action: string,
  values: Record<string, string | undefined>,
  isFixed: boolean,
  problem?: string,
) {
  const providers = Object.keys(providerPresets).join(", ");
  return stepPage(
    1,
    "Choose a model",
    html`<p>The App is created, and its keys are stored. Kody tests the model with one small tool call.</p>
    <form class="card stack" method="post" action="${action}">
      ${field({ name: "model", label: "Model", value: values.model, placeholder: "anthropic/claude-sonnet-5-5", setBy: isFixed && "KODY_MODEL", help: `As provider/model, then any fallbacks with commas between. Known providers: ${providers}.` })}
      ${field({ name: "key", label: "API key", type: "password", value: values.key, help: "Leave it empty if Kody's environment has the key, or the server needs none." })}
      ${field({ name: "baseUrl", label: "Base URL (optional)", type: "url", value: values.baseUrl, help: "For a server of your own, or any other provider that speaks Chat Completions." })}
      <button class="primary">Test and save</button>
    </form>`,
    problem,
  );
}

/** The live service answers the same address by signing the person in. For a moment between the two, nothing answers. */
export const RELOAD_WHEN_READY = `
  while (!(await fetch("/readyz").then(({ ok }) => ok, () => false))) await new Promise((go) => setTimeout(go, 250));
  location.reload();`;

export function donePage(): Markup {
  return stepPage(
    2,
    "Kody is going live",
    html`<p class="notice good">The model works, and this set-up is now closed.</p>
    <p>In a few seconds this page signs you in, and offers to install the App. If it does not, Kody's log says why.</p>
    <script type="module">${new Markup(RELOAD_WHEN_READY)}</script>`,
  );
}

export function failurePage(problem: string, back?: string): Markup {
  const advice = back
    ? html`<p>Reload this page to try again, or <a href="${back}">start over</a>.</p>`
    : html`<p>Open the link that <code>kody serve</code> printed to go on.</p>`;
  return page("That did not work", advice, { problem });
}
