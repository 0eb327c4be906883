/** What ties a release's issue and pull requests together. Around a marker, a person's text stays as it is. */

const pullMarker = /<!-- kody-release-pr: #(\d{1,10}) -->/;
const CHANGELOG_START = "<!-- kody-changelog-start -->";
const CHANGELOG_END = "<!-- kody-changelog-end -->";

const appended = (body: string, text: string) => (body ? `${body}\n\n${text}` : text);

export function markedPull(issueBody: string): number | undefined {
  const number = pullMarker.exec(issueBody)?.[1];
  return number ? Number(number) : undefined;
}

export function withPullMarker(issueBody: string, pull: number): string {
  const marker = `<!-- kody-release-pr: #${pull} -->`;
  return pullMarker.test(issueBody) ? issueBody.replace(pullMarker, marker) : appended(issueBody, marker);
}

/** Links the issue without closing it. */
export function withTrackingLine(body: string, issue: number): string {
  const [line, existing] = [`Tracking-Issue: #${issue}`, /^Tracking-Issue: #\d+(?=\s*$)/m];
  return existing.test(body) ? body.replace(existing, line) : appended(body, line);
}

export function withChangelog(body: string, notes: string): string {
  const block = `${CHANGELOG_START}\n${notes}\n${CHANGELOG_END}`;
  const end = body.lastIndexOf(CHANGELOG_END);
  const start = end < 0 ? -1 : body.lastIndexOf(CHANGELOG_START, end);
  return start < 0 ? appended(body, block) : body.slice(0, start) + block + body.slice(end + CHANGELOG_END.length);
}
