import type { RepositoryGrants, SavedSettings, SettingsView } from "../../src/server/settings/types.ts";
import { type Draft, Field, FixedBy, Form, fieldError, Tick, useDraft } from "./form.tsx";

const FILE = "KODY_SERVER_CONFIG";
const PATH = "/api/settings/grants";

const caps = {
  installation: "All repositories, a month",
  person: "Each person, a month",
  month: "Each repository, a month",
  day: "Each repository, a day",
  run: "Each run",
};
const ownCaps = { month: "Dollars a month", day: "Dollars a day", run: "Dollars a run" };

interface Props {
  view: SettingsView;
  onSaved(saved: SavedSettings): void;
}

interface Layers {
  saved: RepositoryGrants;
  fixed: RepositoryGrants;
}

const linesOf = (text: string) => text.split("\n").flatMap((line) => line.trim() || []);

/** What is not plainly a number goes as it is, for the server to refuse: "1,500" could be either of two amounts. */
function dollarsOf(text: string): number | string | null {
  const bare = text.trim().replace(/^\$\s*/, "");
  return /^\d*\.?\d+$/.test(bare) ? Number(bare) : bare || null;
}

/** The draft's fields under `prefix`, without it. */
const under = (draft: Draft, prefix: string) =>
  Object.entries(draft).flatMap(([name, text]) =>
    name.startsWith(prefix) ? [[name.slice(prefix.length), text] as const] : [],
  );

function commonPatch(draft: Draft) {
  const budgets = Object.fromEntries(under(draft, "budgets.").map(([name, text]) => [name, dollarsOf(text)]));
  return { budgets, hosts: draft.hosts === undefined ? undefined : linesOf(draft.hosts.replaceAll(",", "\n")) };
}

export function EveryRepositoryForm({ view, onSaved }: Props) {
  const state = useDraft();
  const { draft } = state;
  const layers = { saved: view.saved, fixed: view.fixed };
  const shown = (people: Record<string, number> = {}) => Object.entries(people).map((pair) => pair.join(" "));

  function body() {
    const patch = commonPatch(draft);
    if (draft.people === undefined) return patch;
    const gone = Object.keys(view.saved.budgets?.people ?? {}).map((login) => [login, null]);
    const given = linesOf(draft.people).map((line) => {
      const [login = "", ...amount] = line.replace(/^@/, "").split(/[\s:=]+/);
      return [login.toLowerCase(), dollarsOf(amount.join(" ")) ?? ""];
    });
    return { ...patch, budgets: { ...patch.budgets, people: Object.fromEntries([...gone, ...given]) } };
  }

  return (
    <Form
      title="Budgets and network"
      about="For every repository. Caps are in US dollars, and no repository's config or command can ask for more."
      state={state}
      path={PATH}
      body={body}
      fieldFor={(path) => (path.startsWith("budgets.people") ? "people" : path)}
      onSaved={onSaved}
    >
      <Caps labels={caps} {...layers} otherwise={{ installation: `${view.defaultInstallationCap}, the default` }} />
      <div class="fields">
        <Field
          name="people"
          label="Monthly caps by person"
          kind="lines"
          value={shown(view.saved.budgets?.people).join("\n")}
          placeholder="octocat 200"
          help={<Help text="A login and its dollars on each line." fixed={shown(view.fixed.budgets?.people)} />}
        />
        <Hosts {...layers} />
      </div>
      <Mounts {...layers} />
    </Form>
  );
}

export function RepositoryForm({ name, view, onSaved }: Props & { name: string }) {
  const state = useDraft();
  const { draft } = state;
  const layers = { saved: view.saved.repositories?.[name] ?? {}, fixed: view.fixed.repositories?.[name] ?? {} };
  const githubToken = layers.fixed.githubToken ?? layers.saved.githubToken;

  function body() {
    if ("removeAll" in draft) return { repositories: { [name]: null } };
    const { secretName = "", secretValue = "", registry = "", username = "", password = "" } = draft;
    if (secretValue && !secretName.trim()) throw fieldError("secretName", "Give the secret a name.");
    if ((username || password) && !registry.trim()) throw fieldError("registry", "Give the registry's address.");
    // A pasted token often brings a line break along. A key of several lines needs its last one.
    const value = secretValue.trim().includes("\n") ? secretValue : secretValue.trim();
    const login = username ? { username, password } : password ? { token: password } : {};
    const changes = (kind: string, key: string, given: unknown) =>
      Object.fromEntries([
        ...under(draft, `remove ${kind} `).map(([gone]) => [gone, null]),
        ...(key ? [[key, given]] : []),
      ]);
    const patch = {
      ...commonPatch(draft),
      githubToken:
        draft.githubToken === undefined ? undefined : draft.githubToken ? draft.githubToken === "true" : null,
      secrets: changes("secrets", secretName.trim(), value),
      registries: changes("registries", registry.trim(), login),
    };
    return { repositories: { [name]: patch } };
  }

  function fieldFor(path: string): string {
    const own = path.slice(`repositories.${name}.`.length);
    if (own.startsWith("secrets")) return draft.secretValue?.trim() ? "secretName" : "secretValue";
    return own.startsWith("registries") ? (draft.username && !draft.password ? "password" : "registry") : own;
  }

  return (
    <Form
      title="Grants and secrets"
      about={
        name.endsWith("/*")
          ? "For all of this owner's repositories, unless one has a value of its own."
          : "Hosts add to those of every repository. A cap here takes the place of the general one."
      }
      state={state}
      path={PATH}
      body={body}
      fieldFor={fieldFor}
      onSaved={onSaved}
    >
      <Caps labels={ownCaps} {...layers} />
      <div class="fields">
        <Hosts {...layers} />
        <Field
          name="githubToken"
          label="A GitHub token for trusted shell steps"
          value={String(githubToken ?? "")}
          fixedBy={layers.fixed.githubToken !== undefined && FILE}
          options={{ "": "Not set", true: "Yes", false: "No" }}
          help="Only steps that list gh get it, and only for their own repository."
        />
      </div>
      <Mounts {...layers} />
      <fieldset class="group stack">
        <legend>Secrets</legend>
        <Stored kind="secrets" {...layers} />
        <div class="fields">
          <Field name="secretName" label="Name" placeholder="NPM_TOKEN" help="One that exists is replaced." />
          <Field
            name="secretValue"
            label="Value"
            kind="lines"
            help="For trusted steps, never the agent or the gates. It is not shown again."
          />
        </div>
      </fieldset>
      <fieldset class="group stack">
        <legend>Private registries</legend>
        <Stored kind="registries" {...layers} />
        <div class="fields">
          <Field name="registry" label="Address" placeholder="https://npm.acme.example/" />
          <Field name="username" label="User name" help="Leave it empty for a token." />
          <Field name="password" label="Token or password" kind="password" />
        </div>
      </fieldset>
      {view.saved.repositories?.[name] && <Tick name="removeAll">Remove all that this page has granted to {name}</Tick>}
    </Form>
  );
}

function Caps(props: Layers & { labels: Partial<typeof caps>; otherwise?: Partial<typeof caps> }) {
  const { saved, fixed, labels, otherwise } = props;
  return (
    <div class="fields small">
      {(Object.keys(labels) as (keyof typeof caps)[]).map((cap) => (
        <Field
          key={cap}
          name={`budgets.${cap}`}
          label={labels[cap] ?? cap}
          kind="dollars"
          value={String(fixed.budgets?.[cap] ?? saved.budgets?.[cap] ?? "")}
          fixedBy={fixed.budgets?.[cap] !== undefined && FILE}
          placeholder={otherwise?.[cap] ?? "Not set"}
        />
      ))}
    </div>
  );
}

function Hosts({ saved, fixed }: Layers) {
  return (
    <Field
      name="hosts"
      label="Hosts that sandboxes may reach"
      kind="lines"
      value={saved.hosts?.join("\n")}
      placeholder="db.test.acme.internal:5432"
      help={<Help text="One on each line, as name, *.name or name:port. They may be private." fixed={fixed.hosts} />}
    />
  );
}

function Mounts({ fixed }: Layers) {
  if (!fixed.mounts?.length) return null;
  return (
    <p class="muted">
      <Help text="Folders that sandboxes see." fixed={fixed.mounts} />
    </p>
  );
}

function Help({ text, fixed = [] }: { text: string; fixed?: string[] | undefined }) {
  if (fixed.length === 0) return <>{text}</>;
  return (
    <>
      {text} <FixedBy source={FILE} />: {fixed.join(", ")}
    </>
  );
}

function Stored({ kind, saved, fixed }: Layers & { kind: "secrets" | "registries" }) {
  const names = Object.keys({ ...saved[kind], ...fixed[kind] }).sort();
  if (names.length === 0) return null;
  return (
    <ul class="entries">
      {names.map((name) => (
        <li key={name}>
          <code>{name}</code>
          {fixed[kind]?.[name] ? (
            <span class="muted">
              <FixedBy source={FILE} />
            </span>
          ) : (
            <Tick name={`remove ${kind} ${name}`}>
              Remove<span class="unseen"> {name}</span>
            </Tick>
          )}
        </li>
      ))}
    </ul>
  );
}
