export const efforts = ["none", "minimal", "low", "medium", "high", "xhigh", "max"] as const;
export type Effort = (typeof efforts)[number];

/** What a model's name tells about it, whoever serves it. A wrong guess costs one refused request. */
export interface Traits {
  family?: "claude" | "gpt" | "gemini";
  /** The most tokens that it can write in one reply. */
  maxOutput?: number;
  /** For a model that would not reason unless asked. */
  defaultEffort?: Effort;
  /** It takes an effort and sets its own budget. */
  adaptive?: true;
  /** It cannot stop thinking, but can keep to the pauses between calls. */
  thinksBetweenTools?: boolean;
  neverReasons?: boolean;
}

function claude(name: string): Traits {
  // `claude-3-5-haiku`, `claude-opus-4.6`, `claude-sonnet-4-20250514`. An alias with no version is a current model.
  const [, major = "9", minor = "0"] =
    /(?:claude|opus|sonnet|haiku|fable|mythos)-(\d)(?:[-.](\d)(?!\d))?/.exec(name) ?? [];
  const version = Number(`${major}.${minor}`);
  const family = "claude";
  if (version < 3.7) return { family, maxOutput: 8192 };
  if (version < 4.6) {
    return { family, maxOutput: version < 4.5 && name.includes("opus") ? 32_000 : 64_000, defaultEffort: "medium" };
  }
  const thinksBetweenTools = version >= 5.5 && name.includes("sonnet");
  return {
    family,
    maxOutput: 128_000,
    adaptive: true,
    thinksBetweenTools,
    ...(version < 5 && { defaultEffort: "high" }),
  };
}

export function traitsOf(model: string): Traits {
  const name = model.toLowerCase();
  if (/\b(claude|opus|sonnet|haiku|fable|mythos)\b/.test(name) && !name.includes("distill")) return claude(name);
  if (/\bgemini-(2\.5|[3-9])/.test(name)) return { family: "gemini", maxOutput: 65_536 };
  if (/\b(gpt-[34]|chatgpt)/.test(name)) return { family: "gpt", neverReasons: true };
  if (!/\bgpt-[5-9]/.test(name)) return {};
  const optsIn = /gpt-5\.[1-4](?!\d|-pro|-chat)/.test(name);
  return { family: "gpt", maxOutput: 128_000, ...(optsIn && { defaultEffort: "medium" }) };
}
