export const gateNames = ["typecheck", "test", "lint", "format"] as const;

/** What one language's manifests in one folder say about a project. */
export type Stack = Partial<Record<"setup" | "warmUp" | "build" | (typeof gateNames)[number], string | undefined>> & {
  /** The language's toolchain comes first. */
  tools: string[];
  packages?: string[];
};
