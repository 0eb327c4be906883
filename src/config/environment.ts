/** The process's variables, read once at start and handed down. No other module reads `process.env`. */
export type Environment = Readonly<Record<string, string | undefined>>;
