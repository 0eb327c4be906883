const masks: [RegExp, string][] = [
  [/<!-- kody:[^>]*-->\n?/g, ""],
  [/http:\/\/127\.0\.0\.1:\d+/g, "<url>"],
  [/\b(owner|releaser)\d+\b/g, "<owner>"],
  [/\br[0-9a-f]{15}\b/g, "<run>"],
  [/\b\d{10,}\b/g, "<id>"],
  [/\b([0-9a-f]{40}|[0-9a-f]{7})\b/g, "<sha>"],
  [/\b\d{4}-\d\d-\d\d([ T][\d:.]+( UTC|Z))?/g, "<time>"],
  [/\b\d+(\.\d)? m?s\b/g, "<seconds>"],
  [/[\d.]+K? tokens in \([\d.]+K? cached\), [\d.]+K? out · \$[\d.]+/g, "<usage>"],
];

/** What Kody wrote, without its hidden markers and all that differs from one run to the next. For inline snapshots. */
export function masked(text: string): string {
  return masks.reduce((rest, [pattern, mask]) => rest.replace(pattern, mask), text).trim();
}
