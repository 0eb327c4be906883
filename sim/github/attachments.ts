import { createHmac, randomUUID } from "node:crypto";
import { Reply } from "./reply.ts";

/** A signed address works for this long. */
const LIFE_MS = 300_000;
const embedded = /!\[[^\]]*\]\((https?:[^\s)]+)[^)]*\)|<img\s[^>]*?src=["']?(https?:[^\s"'>]+)[^>]*>/g;

const escapeHtml = (text: string) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll('"', "&quot;");

/** What people drop into posts. github.com serves these from hosts of their own; the simulator has only one. */
export class Attachments {
  private readonly files = new Map<string, Buffer>();

  constructor(private readonly hub: { url: string; clientSecret: string; nowMs(): number }) {}

  /** Gives the address that the post's text gets. With `url`, the file stands for an image on another site. */
  add(bytes: Buffer, url = `${this.hub.url}/user-attachments/assets/${randomUUID()}`): string {
    this.files.set(url, bytes);
    return url;
  }

  /** Adds `body_html` to each post of an answer. Of a post, only its images are rendered. */
  withHtml(answer: unknown): unknown {
    if (Array.isArray(answer)) return answer.map((post) => this.withHtml(post));
    if (typeof answer !== "object" || !answer || !("body" in answer)) return answer;
    const prose = String(answer.body ?? "").replace(/```[\s\S]*?```|`[^`\n]*`|<!--[\s\S]*?-->/g, "");
    const tags = [...prose.matchAll(embedded)].map((match) => this.tagFor(match[1] ?? match[2] ?? ""));
    return { ...answer, body_html: `<p>${tags.join("\n")}</p>` };
  }

  /** Undefined for a path that is no attachment's. An attachment's own address needs a person's session. */
  serve(url: URL, hasToken: boolean): Reply | undefined {
    const [, host, name = ""] = /^\/(_private-user-images|_camo|user-attachments)\/(.*)/.exec(url.pathname) ?? [];
    if (!host) return undefined;
    const [until = "", signature] = url.searchParams.get("jwt")?.split(".") ?? [];
    const isSigned = signature === this.sign(name, until) && Number(until) > this.hub.nowMs() && !hasToken;
    const own = `${this.hub.url}/user-attachments/assets/${name.slice(-40, -4)}`;
    const bytes = this.files.get(host === "_camo" ? Buffer.from(name, "hex").toString() : isSigned ? own : "");
    // The name and the type need not fit the bytes.
    return bytes ? new Reply(200, bytes, { "content-type": "image/png" }) : new Reply(404, "Not Found");
  }

  private tagFor(link: string): string {
    const { url } = this.hub;
    if (link.startsWith(`${url}/user-attachments/assets/`)) {
      const [name, until] = [`1/2-${link.slice(-36)}.png`, String(this.hub.nowMs() + LIFE_MS)];
      return `<img src="${url}/_private-user-images/${name}?jwt=${until}.${this.sign(name, until)}" alt="">`;
    }
    if (link.startsWith(`${url}/`)) return `<img src="${escapeHtml(link)}" alt="">`;
    return `<img src="${url}/_camo/${Buffer.from(link).toString("hex")}" alt="" data-canonical-src="${escapeHtml(link)}">`;
  }

  private sign(name: string, until: string): string {
    return createHmac("sha256", this.hub.clientSecret).update(`${name} ${until}`).digest("hex");
  }
}
