import { createHash } from "node:crypto";

export function certificatesIn(text: string): string[] {
  return text.replaceAll("\r", "").match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
}

/** The JVM reads no PEM. This is its JKS format, with the password that its own store has. */
export function javaTrustStore(certificates: string[]): Buffer {
  const number = (value: number, bytes: number) => Buffer.from(value.toString(16).padStart(2 * bytes, "0"), "hex");
  const sized = (content: Buffer, bytes: number) => [number(content.length, bytes), content];
  const entries = certificates.flatMap((pem, index) => [
    number(2, 4), // A trusted certificate,
    ...sized(Buffer.from(`${index}`), 2), // its alias,
    number(0, 8), // and when it was added.
    ...sized(Buffer.from("X.509"), 2),
    ...sized(Buffer.from(pem.replace(/-----.*?-----/g, ""), "base64"), 4),
  ]);
  const store = Buffer.concat([number(0xfeedfeed, 4), number(2, 4), number(certificates.length, 4), ...entries]);
  const password = Buffer.from("changeit", "utf16le").swap16();
  return Buffer.concat([store, createHash("sha1").update(password).update("Mighty Aphrodite").update(store).digest()]);
}
