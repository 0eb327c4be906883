import type { LogEntry } from "../../config/changes.ts";

// What the server sends to /settings.

export interface ProviderSettings {
  name: string;
  label: string;
  defaultUrl?: string | undefined;
  hasKey: boolean;
  baseUrl: string;
  protocol: string;
  /** The variable of Kody's environment that settles a field. */
  fixedBy: { key?: string; baseUrl?: string; protocol?: string };
}

export interface ModelSettings {
  model: string;
  fallbacks: string;
  fixedBy: string | undefined;
  /** Those that Kody knows, and those that the operator has added. */
  providers: ProviderSettings[];
  /** Other names that people write for a provider. */
  aliases: Record<string, string>;
}

export interface RepositoryGrants {
  hosts?: string[];
  mounts?: string[];
  budgets?: Partial<Record<"run" | "day" | "month" | "installation" | "person", number>> & {
    people?: Record<string, number>;
  };
  githubToken?: boolean;
  secrets?: Record<string, true>;
  registries?: Record<string, true>;
}

export interface WrittenGrants extends RepositoryGrants {
  repositories?: Record<string, RepositoryGrants>;
}

export interface SettingsView {
  models: ModelSettings;
  /** What the page has saved, and what the file of `KODY_SERVER_CONFIG` says. */
  saved: WrittenGrants;
  fixed: WrittenGrants;
  defaultInstallationCap: number;
  log: LogEntry[];
}

export interface SavedSettings {
  /** A line for each value that changed. */
  changes: string[];
  /** The models that answered. */
  tested: string[];
  settings: SettingsView;
}
