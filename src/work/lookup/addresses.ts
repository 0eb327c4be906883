import { postsOf } from "../../github/files/attachments.ts";
import { stripHiddenText } from "../../github/safe-text.ts";
import type { Profile } from "../../profile/types.ts";
import { parseWebUrl } from "../../sandbox/network/hosts.ts";
import { createTrust } from "../../thread/discussion.ts";
import { recall } from "../../thread/memory.ts";
import { readHouseRules } from "../agent/house-rules.ts";
import { threadsOf } from "../images/attached.ts";
import type { Work } from "../work.ts";

/** What is asked of a server: an address less its fragment. */
export const asSent = (url: URL) => url.origin + url.pathname + url.search;

/** Whether the text has exactly this address, outside what it quotes or hides. */
export function gives(text: string, url: URL): boolean {
  if (!text.toLowerCase().includes("http")) return false;
  const own = stripHiddenText(text).replace(/^[ \t]*>.*$/gm, "");
  return (own.match(/https?:\/\/(?:(?!\]\()[^\s<>"`]){1,2000}/gi) ?? []).some((written) => {
    // A sentence's or a link's last marks may or may not belong to the address.
    const marks = /[.,;:!?'*_~)\]|]{0,8}$/.exec(written)?.[0].length ?? 0;
    const readings = Array.from({ length: marks + 1 }, (_, cut) => written.slice(0, written.length - cut));
    return readings.map(parseWebUrl).some((given) => given && asSent(given) === asSent(url));
  });
}

/**
 * Whether a person with write access gave this address. Nothing by Kody or another bot counts: a model that could write
 * an address in one run and fetch it in the next could put the repository's code into it.
 */
export async function writerGave(work: Work, profile: Profile, url: URL): Promise<boolean> {
  const { attempt, mirror } = work;
  const { request, mailbox, catalog, github, services } = attempt;
  const [rules, remembered] = await Promise.all([
    readHouseRules(mirror, catalog.commit),
    recall(services, request.repo.id),
  ]);
  const said = [request, ...mailbox.all("say"), ...mailbox.all("reply"), ...remembered, ...rules.scoped];
  const known = [...said.map(({ text }) => text), rules.block, ...Object.values(profile.files)];
  if (known.some((text) => gives(text, url))) return true;

  const trust = createTrust(github);
  for (const { user, body } of await postsOf(github, threadsOf(attempt))) {
    if (user.type === "User" && gives(body, url) && (await trust(user))) return true;
  }
  return false;
}
