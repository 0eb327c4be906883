/** A repository command made of these steps and no agent. */
export const command = (name, ...preflight) => ({
  [`.kody/executables/${name}/profile.json`]: JSON.stringify({ scripts: { preflight, postflight: [] } }),
});

/** `@kody gate` waits for one approval. */
export const gate = command("gate", { script: "approval", with: { message: "Ship it?" } });

/** Starts a command that parks, and gives its run's id. */
export async function parked(thread, text = "@kody gate") {
  await thread.comment(text);
  return (await thread.shows("Waiting for")).runId;
}

export const json = (body) => ({
  method: "POST",
  headers: { "content-type": "application/json" },
  body: JSON.stringify(body),
});

/** An HTTP client that keeps cookies and follows no redirect. */
export class Visitor {
  cookies = new Map();

  constructor(public url: string) {}

  async fetch(path, init = {}) {
    const cookie = [...this.cookies].map((pair) => pair.join("=")).join("; ");
    const headers = { ...(cookie && { cookie }), ...init.headers };
    const response = await fetch(new URL(path, this.url), { redirect: "manual", ...init, headers });
    for (const line of response.headers.getSetCookie()) this.cookies.set(...line.split(";")[0].split(/=(.*)/, 2));
    return response;
  }

  async get(path) {
    return (await this.fetch(path)).json();
  }

  /** Posts as the page does, with its CSRF token. */
  async post(path, body = {}) {
    const page = await (await this.fetch("/sign-in")).text();
    const { headers, ...init } = json(body);
    return this.fetch(path, { ...init, headers: { ...headers, "x-csrf-token": page.match(/"csrfToken":"(.+?)"/)[1] } });
  }

  /** Goes through GitHub's page as this person, and gives the address that GitHub sends the browser back to. */
  async authorize(login, next = "/") {
    const start = await this.fetch(`/auth/github?${new URLSearchParams({ next })}`);
    const { origin, pathname, searchParams: body } = new URL(start.headers.get("location"));
    body.set("login", login);
    return (await fetch(origin + pathname, { method: "POST", body, redirect: "manual" })).headers.get("location");
  }

  async signIn(login) {
    await this.fetch(await this.authorize(login));
    return this;
  }
}

/** The events of a stream, each as `{name, data, id}`. */
export async function* eventsOf(response) {
  let pending = "";
  for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
    const frames = (pending + text).split("\n\n");
    pending = frames.pop();
    for (const frame of frames) {
      const { event, data, id } = Object.fromEntries(frame.split("\n").map((line) => line.split(/: (.*)/s, 2)));
      if (event) yield { name: event, data: JSON.parse(data), id };
    }
  }
}
