/** An HTTP client that keeps cookies and follows no redirect. */
export class Visitor {
  cookies = new Map<string, string>();

  constructor(public url: string) {}

  async fetch(path: string, init: Omit<RequestInit, "headers"> & { headers?: Record<string, string> } = {}) {
    const cookie = [...this.cookies].map((pair) => pair.join("=")).join("; ");
    const headers = { ...(cookie && { cookie }), ...init.headers };
    const response = await fetch(new URL(path, this.url), { redirect: "manual", ...init, headers });
    for (const line of response.headers.getSetCookie()) {
      const [, name = "", value = ""] = line.match(/^(.+?)=([^;]*)/) ?? [];
      this.cookies.set(name, value);
    }
    return response;
  }

  async get<T>(path: string): Promise<T> {
    return (await (await this.fetch(path)).json()) as T;
  }

  /** Posts as the page does, with its CSRF token. */
  async post(path: string, body = {}) {
    const token = (await (await this.fetch("/sign-in")).text()).match(/"csrfToken":"(.+?)"/)?.[1] ?? "";
    const headers = { "content-type": "application/json", "x-csrf-token": token };
    return this.fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  }

  /** Goes through GitHub's page as this person, and gives the address that GitHub sends the browser back to. */
  async authorize(login: string, next = "/"): Promise<string> {
    const start = await this.fetch(`/auth/github?${new URLSearchParams({ next })}`);
    const { origin, pathname, searchParams: body } = new URL(start.headers.get("location") ?? "");
    body.set("login", login);
    return (await fetch(origin + pathname, { method: "POST", body, redirect: "manual" })).headers.get("location") ?? "";
  }

  async signIn(login: string): Promise<this> {
    await this.fetch(await this.authorize(login));
    return this;
  }
}
