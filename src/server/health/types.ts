import type { Check } from "./finding.ts";

export interface HealthGroup {
  title: string;
  /** Of the process that found these. */
  role?: "web" | "worker";
  checks: Check[];
}

export interface Health {
  at: number;
  groups: HealthGroup[];
}

export interface Installation {
  /** Where to install the App, until an account that Kody serves has done so. */
  installUrl: string | undefined;
}
