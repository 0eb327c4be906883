import { createHash } from "node:crypto";

export interface Signed {
  payload: string;
  signature: string;
}

/** A hash in PGP's armour. It lies in the commit just as GitHub's signature does, and holds only for this payload. */
function signatureFor(payload: string): string {
  const hash = createHash("sha256").update(payload).digest("base64");
  return `-----BEGIN PGP SIGNATURE-----\n\n${hash}\n-----END PGP SIGNATURE-----\n`;
}

export function withSignature(payload: string): string {
  const end = payload.indexOf("\n\n");
  return `${payload.slice(0, end)}\ngpgsig ${signatureFor(payload).split("\n").join("\n ")}${payload.slice(end)}`;
}

export function splitSignature(object: string): Signed | undefined {
  const [whole, folded] = /\ngpgsig (.*(?:\n .*)*)/.exec(object.slice(0, object.indexOf("\n\n"))) ?? [];
  if (!whole || !folded) return undefined;
  return { payload: object.replace(whole, ""), signature: folded.replaceAll("\n ", "\n") };
}

export function isVerified({ signed }: { signed?: Signed | undefined }): boolean {
  return signed !== undefined && signed.signature === signatureFor(signed.payload);
}
