import type { ModelSettings, ProviderSettings, SavedSettings } from "../../src/server/settings/types.ts";
import { type Draft, Field, Form, Tick, useDraft } from "./form.tsx";

const protocols = {
  "": "The provider's usual",
  chat: "Chat Completions",
  responses: "Responses",
  messages: "Messages",
};

export function ModelsForm({ models, onSaved }: { models: ModelSettings; onSaved(saved: SavedSettings): void }) {
  const state = useDraft();
  const { draft } = state;
  const canonical = (name: string) => models.aliases[name] ?? name;
  const typed = `${draft.model ?? models.model},${draft.fallbacks ?? models.fallbacks}`.toLowerCase();
  const listed = [...typed.matchAll(/(?:^|,)\s*([a-z0-9][\w.-]*)\s*\//g)].map(([, name = ""]) => canonical(name));
  const inUse = models.providers.filter(({ hasKey, baseUrl }) => hasKey || baseUrl).map(({ name }) => name);
  const names = [...new Set([...listed, ...inUse, ...(draft.another ? [draft.another] : [])])];
  const others = models.providers.filter(({ name }) => name === draft.another || !names.includes(name));
  const providerOf = (name: string): ProviderSettings =>
    models.providers.find((it) => it.name === name) ?? {
      name,
      label: name,
      hasKey: false,
      baseUrl: "",
      protocol: "",
      fixedBy: {},
    };

  return (
    <Form
      title="Models"
      about="Kody has each model that you change make one small tool call, and saves only if all of them do."
      state={state}
      path="/api/settings/models"
      body={() => ({
        model: draft.model,
        fallbacks: draft.fallbacks,
        providers: Object.fromEntries(names.map((name) => [name, changesOf(name, draft)])),
      })}
      button={["Test and save", "Testing…"]}
      onSaved={onSaved}
    >
      <div class="fields">
        <Field
          name="model"
          label="Model"
          value={models.model}
          fixedBy={models.fixedBy}
          placeholder="anthropic/claude-sonnet-5-5"
          help="As provider/model. A repository may choose another."
        />
        <Field
          name="fallbacks"
          label="Fallbacks"
          value={models.fallbacks}
          fixedBy={models.fixedBy}
          help="Tried in order when the model fails, with commas between."
        />
      </div>
      {names.map((name) => (
        <Provider key={name} provider={providerOf(name)} draft={draft} isListed={listed.includes(name)} />
      ))}
      <div class="fields">
        <Field
          name="another"
          label="Add a provider"
          options={{ "": "Choose…", ...Object.fromEntries(others.map(({ name, label }) => [name, label])) }}
          help="For models that only repositories choose."
        />
      </div>
    </Form>
  );
}

function changesOf(provider: string, draft: Draft) {
  const typed = (part: string) => draft[`providers.${provider}.${part}`];
  const key = typed("key") ?? typed("removeKey");
  return { key, baseUrl: typed("baseUrl"), protocol: typed("protocol"), testWith: typed("testWith") };
}

function Provider({ provider, draft, isListed }: { provider: ProviderSettings; draft: Draft; isListed: boolean }) {
  const { name, label, hasKey, baseUrl, defaultUrl, protocol, fixedBy } = provider;
  const field = (part: string) => `providers.${name}.${part}`;
  const needsTest = !isListed && ["key", "baseUrl", "protocol"].some((part) => draft[field(part)] !== undefined);
  return (
    <fieldset class="group stack">
      <legend>{label}</legend>
      <div class="fields">
        <Field
          name={field("key")}
          label="API key"
          kind="password"
          fixedBy={fixedBy.key}
          placeholder={hasKey ? "Set, and not shown" : "None"}
          help={hasKey && "Type a new one to replace it."}
        />
        <Field
          name={field("baseUrl")}
          label="Base URL"
          value={baseUrl}
          fixedBy={fixedBy.baseUrl}
          placeholder={defaultUrl ?? "https://…/v1"}
        />
        <Field
          name={field("protocol")}
          label="Protocol"
          value={protocol}
          fixedBy={fixedBy.protocol}
          options={{ [protocol]: protocol, ...protocols }}
        />
        {needsTest && <Field name={field("testWith")} label="Model to test it with" />}
      </div>
      {hasKey && !fixedBy.key && !isListed && <Tick name={field("removeKey")}>Remove this key</Tick>}
    </fieldset>
  );
}
