import { z } from "zod";
import type { GitHubApp } from "./app.ts";
import { linkParameter, parseAnswer } from "./transport.ts";

const PATH = "/app/installations";
const installationsSchema = z.array(z.object({ account: z.object({ login: z.string().optional() }).nullable() }));

/** The accounts that have installed the App and that Kody serves, in lower case. */
export async function servedOwners(github: GitHubApp): Promise<string[]> {
  const owners: string[] = [];
  for (let page: string | undefined = "1"; page; ) {
    const { data, link } = await github.request({ method: "GET", path: PATH, query: { per_page: 100, page } });
    for (const { account } of parseAnswer(installationsSchema, data, PATH))
      if (account?.login && (await github.serves(account.login))) owners.push(account.login.toLowerCase());
    page = linkParameter(link, "next", "page");
  }
  return owners;
}
