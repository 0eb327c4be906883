const GITHUB_COM = "https://github.com";

/** github.com and its data-residency sites have the API on a host of its own; Enterprise Server has it under a path. */
const hasApiHost = (hostname: string) => /(^|\.)github\.com$|\.ghe\.com$/.test(hostname);

export const isEnterpriseServer = (serverUrl: string) => !hasApiHost(new URL(serverUrl).hostname);

/** Either address implies the other, so that an App of Enterprise Server's never sends its tokens to github.com. */
export function githubUrls(given: { serverUrl?: string; apiUrl?: string }): { serverUrl: string; apiUrl: string } {
  const serverUrl = given.serverUrl ?? (given.apiUrl ? serverOf(given.apiUrl) : GITHUB_COM);
  const apiUrl = isEnterpriseServer(serverUrl) ? `${serverUrl}/api/v3` : serverUrl.replace("://", "://api.");
  return { serverUrl, apiUrl: given.apiUrl ?? apiUrl };
}

function serverOf(apiUrl: string): string {
  return isEnterpriseServer(apiUrl) ? apiUrl.replace(/\/api\/v3$/, "") : apiUrl.replace("://api.", "://");
}
