import type { Command, Gate, Install, Omission, Origin, Service } from "./types.ts";
import type { Pin } from "./version-files.ts";

/** What one source says about the environment. */
export interface Findings {
  tools: Pin[];
  packages: { name: string; origin: Origin }[];
  services: (Service & { origin: Origin })[];
  env: { name: string; value: string; origin: Origin }[];
  install: Install[];
  warmUp: Command[];
  gates: Gate[];
  unchecked: Omission[];
}

export function noFindings(): Findings {
  return { tools: [], packages: [], services: [], env: [], install: [], warmUp: [], gates: [], unchecked: [] };
}

export function addFindings(all: Findings, more: Partial<Findings>): Findings {
  for (const [part, items] of Object.entries(more)) {
    (all[part as keyof Findings] as unknown[] | undefined)?.push(...items);
  }
  return all;
}

/** The sandbox's own settings, those that point into a runner, and those that only add colour to a log. */
const notCarriedOver =
  /^(PATH|HOME|BASH_ENV|ENV|TMPDIR|LD_PRELOAD|KODY_\w+|\w+_proxy|GO(PATH|ROOT|PROXY|BIN)|(CARGO|RUSTUP|JAVA)_HOME|UV_(SYSTEM_PYTHON|MANAGED_PYTHON|PYTHON_PREFERENCE)|FORCE_COLOR|PY_COLORS|CLICOLOR_FORCE|CARGO_TERM_COLOR|RUSTC_WRAPPER)$/i;

export function usableVariables(env: Record<string, string>): Record<string, string> {
  const isUsable = ([name, value]: [string, string]) =>
    /^[A-Za-z_]\w*$/.test(name) && !notCarriedOver.test(name) && !value.includes("\0");
  return Object.fromEntries(Object.entries(env).filter(isUsable));
}

export function variablesFrom(env: Record<string, string>, origin: Origin): Findings["env"] {
  return Object.entries(usableVariables(env)).map(([name, value]) => ({ name, value, origin }));
}
