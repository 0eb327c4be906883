import type { Hub } from "../hub.ts";
import { type Account, type App, type Installation, nodeId } from "../model.ts";

/** GitHub's many `*_url` fields, each a path below one address. */
export function urls(base: string, paths: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(paths).map(([name, path]) => [`${name}_url`, `${base}/${path}`]));
}

export function userView(hub: Hub, { id, login, type }: Account) {
  const url = `${hub.url}/users/${encodeURIComponent(login)}`;
  return {
    login,
    id,
    node_id: nodeId(type, id),
    type,
    site_admin: false,
    gravatar_id: "",
    url,
    html_url: `${hub.url}/${type === "Bot" ? "apps/" : ""}${login.replace("[bot]", "")}`,
    ...urls(url, {
      avatar: "avatar",
      events: "events{/privacy}",
      followers: "followers",
      following: "following{/other_user}",
      gists: "gists{/gist_id}",
      organizations: "orgs",
      received_events: "received_events",
      repos: "repos",
      starred: "starred{/owner}{/repo}",
      subscriptions: "subscriptions",
    }),
  };
}

const longAgo = { created_at: "2020-01-01T00:00:00Z", updated_at: "2020-01-01T00:00:00Z" };

export function profileView(hub: Hub, account: Account) {
  const blanks = { name: null, company: null, blog: "", location: null, email: null, hireable: null, bio: null };
  const counts = { public_repos: 0, public_gists: 0, followers: 0, following: 0 };
  return { ...userView(hub, account), user_view_type: "public", ...blanks, ...counts, ...longAgo };
}

export function appView(hub: Hub, { id, slug, name, owner, permissions, events }: App) {
  const html_url = `${hub.url}/apps/${slug}`;
  return {
    id,
    node_id: nodeId("App", id),
    client_id: id === hub.app.id ? hub.clientId : undefined,
    slug,
    name,
    owner: userView(hub, owner),
    description: "",
    external_url: html_url,
    html_url,
    permissions,
    events,
    ...longAgo,
  };
}

export function installationView(hub: Hub, { id, account, permissions, createdAt, suspended }: Installation) {
  return {
    id,
    account: userView(hub, account),
    app_id: hub.app.id,
    app_slug: hub.app.slug,
    target_id: account.id,
    target_type: account.type,
    repository_selection: "selected",
    access_tokens_url: `${hub.url}/app/installations/${id}/access_tokens`,
    repositories_url: `${hub.url}/installation/repositories`,
    html_url: `${hub.url}/settings/installations/${id}`,
    permissions,
    events: hub.app.events,
    single_file_name: null,
    created_at: createdAt,
    updated_at: createdAt,
    suspended_at: suspended?.at ?? null,
    suspended_by: suspended ? userView(hub, suspended.by) : null,
  };
}
