import { useState } from "preact/hooks";
import type { RepositoryGrants, SavedSettings, SettingsView } from "../../src/server/settings/types.ts";
import { useLoaded } from "../lib/api.ts";
import { counted } from "../lib/format.ts";
import { navigate, useTitle } from "../lib/router.ts";
import { Problem } from "../parts/notes.tsx";
import { Ago } from "../parts/time.tsx";
import { EveryRepositoryForm, RepositoryForm } from "./grants.tsx";
import { ModelsForm } from "./models.tsx";

const AT_FIRST = 10;

const addressOf = (repository: string) => `/settings?${new URLSearchParams({ repository })}`;

export function SettingsPage({ query }: { query: URLSearchParams }) {
  const loaded = useLoaded<SettingsView>("/api/settings");
  const [saved, onSaved] = useState<SavedSettings>();
  const view = saved?.settings ?? loaded.data;
  const repository = query.get("repository")?.toLowerCase();
  useTitle(repository ? `Settings of ${repository}` : "Settings");
  return (
    <>
      <div class="heading">
        <h1 class="wraps">{repository ?? "Settings"}</h1>
        {repository ? (
          <a href="/settings">All settings</a>
        ) : (
          <span class="muted">
            A change needs no restart. To see whether all is well, look at <a href="/health">Health</a>.
          </span>
        )}
      </div>
      <Problem text={loaded.problem} />
      {view && (
        <div class="columns">
          <div class="stack">
            {repository ? (
              <RepositoryForm key={repository} name={repository} view={view} onSaved={onSaved} />
            ) : (
              <>
                <ModelsForm models={view.models} onSaved={onSaved} />
                <EveryRepositoryForm view={view} onSaved={onSaved} />
                <Repositories view={view} />
              </>
            )}
          </div>
          <Log log={view.log} />
        </div>
      )}
    </>
  );
}

function Repositories({ view: { saved, fixed } }: { view: SettingsView }) {
  const [typed, setTyped] = useState("");
  const [problem, setProblem] = useState<string>();
  const wanted = typed
    .trim()
    .toLowerCase()
    .replace(/^https?:\/\/[^/]+\/|(\.git)?\/*$/g, "");
  const all = Object.keys({ ...saved.repositories, ...fixed.repositories }).sort();
  const names = all.filter((name) => name.includes(wanted));
  function open(event: Event) {
    event.preventDefault();
    if (!/^[\w.-]+\/(\*|[\w.-]+)$/.test(wanted))
      return setProblem("Write owner/name, or owner/* for all of an owner's repositories.");
    navigate(addressOf(wanted));
    scrollTo(0, 0);
  }
  return (
    <form class="card stack settings" aria-label="Grants and secrets" onSubmit={open}>
      <h2>Grants and secrets</h2>
      <p class="muted">What one repository gets, or all of an owner's.</p>
      <div class="inline">
        <input
          aria-label="Repository"
          placeholder="owner/name or owner/*"
          autocapitalize="off"
          spellcheck={false}
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
        <button type="submit">Open</button>
      </div>
      <Problem text={problem} />
      {names.length > 0 && (
        <ul class="entries">
          {names.slice(0, 2 * AT_FIRST).map((name) => (
            <li key={name}>
              <a href={addressOf(name)} onClick={() => scrollTo(0, 0)}>
                {name}
              </a>
              <span class="muted">
                {describe([saved.repositories?.[name] ?? {}, fixed.repositories?.[name] ?? {}])}
              </span>
            </li>
          ))}
        </ul>
      )}
      {names.length > 2 * AT_FIRST && (
        <p class="muted">And {names.length - 2 * AT_FIRST} more. Type a name to find it.</p>
      )}
    </form>
  );
}

function describe(layers: RepositoryGrants[]): string {
  const of = (kind: "secrets" | "registries" | "hosts" | "mounts" | "budgets", word: string) => {
    const all = layers.flatMap(({ [kind]: it = [] }) => (Array.isArray(it) ? it : Object.keys(it)));
    return all.length > 0 && counted(new Set(all).size, word);
  };
  const token = layers.some(({ githubToken }) => githubToken) && "a GitHub token";
  const parts = [
    of("secrets", "secret"),
    of("registries", "registry login"),
    of("hosts", "host"),
    of("mounts", "folder"),
    of("budgets", "cap"),
    token,
  ];
  return parts.filter(Boolean).join(", ") || "nothing";
}

function Log({ log }: Pick<SettingsView, "log">) {
  const [isWhole, setWhole] = useState(false);
  return (
    <section class="card stack" aria-label="Changes">
      <h2>Changes</h2>
      {log.length === 0 && <p class="muted">None yet. Each one is listed here, with who made it.</p>}
      {(isWhole ? log : log.slice(0, AT_FIRST)).map(({ at, by, address, changes }) => (
        <div key={at} class="change">
          {changes.map((line) => (
            <p key={line}>{line}</p>
          ))}
          <p class="muted">
            {by}, from {address} · <Ago at={at} />
          </p>
        </div>
      ))}
      {!isWhole && log.length > AT_FIRST && (
        <button type="button" onClick={() => setWhole(true)}>
          Show all {log.length}
        </button>
      )}
    </section>
  );
}
