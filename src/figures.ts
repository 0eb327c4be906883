const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}

export function duration(ms: number): string {
  if (ms < 10_000) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 120) return `${seconds} s`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 120) return `${minutes} min`;
  return minutes < 2880 ? `${Math.round(minutes / 60)} h` : `${Math.round(minutes / 1440)} days`;
}

export function dollars(usd: number): string {
  return `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2).replace(/\B(?=(\d{3})+\.)/g, ",")}`;
}

/** What a run has cost. Version 0.1 assumed no price for a model that has none, and then knew only a part of the sum. */
export function cost({
  usage,
  metered,
}: {
  usage: { usd: number | null; assumed?: boolean | undefined };
  metered: { usd: number };
}): string {
  if (usage.usd !== null) return dollars(usage.usd) + (usage.assumed ? " at an assumed price" : "");
  return metered.usd > 0 ? `${dollars(metered.usd)} + unpriced turns` : "cost unknown";
}

export function tokens(amount: number): string {
  return compact.format(amount);
}

export function moment(epochMs: number): string {
  return `${new Date(epochMs).toISOString().slice(0, 19).replace("T", " ")} UTC`;
}
