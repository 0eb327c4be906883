/** The dashboard's pages. The server answers each with the same shell, and web/pages.tsx says what each shows. */
export const pagePaths = [
  "/",
  "/waiting",
  "/runs",
  "/runs/:id",
  "/repositories",
  "/results",
  "/spend",
  "/settings",
  "/health",
] as const;

export type PagePath = (typeof pagePaths)[number];
