/** How long a test waits for one thing. It ends a wait that would never end, so it is far above what a busy machine needs. */
export const PATIENCE_MS = 120_000;
