export const gateNames = ["typecheck", "test", "lint", "format"] as const;

/** What one language's manifests say about a project. */
export type Stack = Partial<Record<"setup" | "build" | (typeof gateNames)[number], string | undefined>>;

export interface Files {
  paths: readonly string[];
  has(path: string): boolean;
  /** Empty for a file that is not there. */
  read(path: string): Promise<string>;
}

/** A manifest that does not parse says nothing. The run may be the one that repairs it. */
export function parseOrNothing(parse: (text: string) => unknown, text: string): unknown {
  try {
    return parse(text.replace(/^\uFEFF/, ""));
  } catch {
    return undefined;
  }
}
