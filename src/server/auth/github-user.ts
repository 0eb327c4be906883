import { request } from "@octokit/request";
import { z } from "zod";
import { KodyError } from "../../errors.ts";
import { toGitHubFailure } from "../../github/failure.ts";
import { createTransport, linkParameter, parseAnswer, withRetries } from "../../github/transport.ts";
import type { Services } from "../../services/services.ts";

const EXCHANGE_TIMEOUT_MS = 15_000;
/** GitHub's own life for a user's token, unless the App has turned expiry off. */
const TOKEN_LIFE_SECONDS = 8 * 3600;

/** GitHub answers a failed exchange with 200 too. */
const exchangeSchema = z.union([
  z.object({ access_token: z.string(), expires_in: z.number().default(TOKEN_LIFE_SECONDS) }),
  z.object({ error: z.string() }),
]);
const installationsSchema = z
  .object({
    installations: z.array(
      z.object({
        id: z.number(),
        account: z.object({ login: z.string().optional() }).nullable(),
        suspended_at: z.string().nullish(),
      }),
    ),
  })
  .transform(({ installations }) => installations);
const repositoriesSchema = z
  .object({
    repositories: z.array(z.object({ id: z.number(), permissions: z.object({ push: z.boolean() }).optional() })),
  })
  .transform(({ repositories }) => repositories);

export async function exchangeCode(serverUrl: string, grant: Record<string, string | undefined>) {
  const url = `${serverUrl}/login/oauth/access_token`;
  const { data } = await request({
    method: "POST",
    url,
    headers: { accept: "application/json" },
    data: grant,
    request: { signal: AbortSignal.timeout(EXCHANGE_TIMEOUT_MS) },
  }).catch((error) => {
    throw toGitHubFailure(error, `POST ${url}`);
  });
  return parseAnswer(exchangeSchema, data, url);
}

/** What Kody asks GitHub with a person's own token, which draws on their rate limit and not on the App's. */
export function createGitHubUsers({ settings, github }: Services) {
  const transport = createTransport(settings.apiUrl);

  async function list<T>(path: string, schema: z.ZodType<T[]>, token: string): Promise<T[]> {
    const items: T[] = [];
    for (let page: string | undefined = "1"; page; ) {
      const query = { per_page: 100, page };
      const { data, link } = await withRetries(() => transport({ method: "GET", path, query }, token));
      items.push(...parseAnswer(schema, data, path));
      page = linkParameter(link, "next", "page");
    }
    return items;
  }

  return {
    async exchange(grant: { code: string; code_verifier: string; redirect_uri: string }) {
      const { clientId: client_id, clientSecret: client_secret } = settings.app;
      const answer = await exchangeCode(settings.serverUrl, { ...grant, client_id, client_secret });
      if ("error" in answer) throw new KodyError("github", `GitHub refused the sign-in (${answer.error}).`);
      const token = answer.access_token;
      const user = await withRetries(() => transport({ method: "GET", path: "/user" }, token));
      const { login } = parseAnswer(z.object({ login: z.string() }), user.data, "/user");
      return { login, token, lifeMs: answer.expires_in * 1000 };
    },

    /** The ids of the repositories that Kody serves and this person can write to. */
    async writableRepos(token: string): Promise<ReadonlySet<number>> {
      const ids = new Set<number>();
      for (const { id, account, suspended_at } of await list("/user/installations", installationsSchema, token)) {
        // GitHub may refuse to list a suspended installation, which must not cost the person their others.
        if (suspended_at || !(await github.serves(account?.login ?? ""))) continue;
        for (const repo of await list(`/user/installations/${id}/repositories`, repositoriesSchema, token))
          if (repo.permissions?.push) ids.add(repo.id);
      }
      return ids;
    },
  };
}
