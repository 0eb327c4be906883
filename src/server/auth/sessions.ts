import { createCipheriv, createDecipheriv, createHmac, randomBytes } from "node:crypto";
import { z } from "zod";
import type { Services } from "../../services/services.ts";
import { key, parseStored } from "../../store/keys.ts";

const LINK_LIFE_MS = 15 * 60_000;
const CIPHER = "aes-256-gcm";

const sessionSchema = z.discriminatedUnion("role", [
  z.object({ role: z.literal("admin") }),
  /** `token` is the person's own, for asking GitHub what they may write to. */
  z.object({ role: z.literal("member"), login: z.string(), token: z.string() }),
]);
const sealedSchema = z.object({ format: z.literal(1), iv: z.base64(), tag: z.base64(), data: z.base64() });

export type Session = z.infer<typeof sessionSchema>;

export const randomSecret = () => randomBytes(32).toString("base64url");

/**
 * Sessions and sign-in links, in Redis so that every web process knows them. A record's name and the key that seals it
 * follow from the secret that only the browser holds, and from the admin token: changing that signs everyone out.
 */
export function createSessions({ store, settings }: Services) {
  const derive = (purpose: string, secret: string) =>
    createHmac("sha256", `${settings.adminToken} ${settings.app.webhookSecret}`)
      .update(`${purpose} ${secret}`)
      .digest();
  const nameOf = (secret: string) => derive("name", secret).toString("hex");
  const records = store.records({ name: "session", schema: sealedSchema, keptMs: 0 });

  return {
    cookieKey: derive("cookies", ""),

    /** Gives the secret for the browser's cookie. */
    async start(session: Session, lifeMs: number): Promise<string> {
      const [secret, iv] = [randomSecret(), randomBytes(12)];
      const cipher = createCipheriv(CIPHER, derive("seal", secret), iv);
      const data = Buffer.concat([cipher.update(JSON.stringify(session)), cipher.final()]).toString("base64");
      const sealed = {
        format: 1,
        iv: iv.toString("base64"),
        tag: cipher.getAuthTag().toString("base64"),
        data,
      } as const;
      await records.set(nameOf(secret), sealed, lifeMs);
      return secret;
    },

    async find(secret: string): Promise<Session | undefined> {
      const sealed = await records.get(nameOf(secret));
      if (!sealed) return undefined;
      const decipher = createDecipheriv(CIPHER, derive("seal", secret), Buffer.from(sealed.iv, "base64"));
      decipher.setAuthTag(Buffer.from(sealed.tag, "base64"));
      const text = Buffer.concat([decipher.update(sealed.data, "base64"), decipher.final()]).toString();
      return parseStored(sessionSchema, JSON.parse(text), "session");
    },

    end: (secret: string) => records.delete(nameOf(secret)),

    async makeLink(): Promise<string> {
      const code = randomSecret();
      await store.redis.set(key("sign-in-link", nameOf(code)), 1, "PX", LINK_LIFE_MS);
      return code;
    },

    /** True once for each link. */
    async spendLink(code: string): Promise<boolean> {
      return (await store.redis.del(key("sign-in-link", nameOf(code)))) === 1;
    },
  };
}
