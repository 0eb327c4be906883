import { KeyObject, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import { createSecureContext, type SecureContext } from "node:tls";
import * as x509 from "@peculiar/x509";
import { LRUCache } from "lru-cache";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 86_400_000;

/** Lets the proxy answer for a registry. Its key is never stored, and only this process's sandboxes trust it. */
export interface Authority {
  /** In PEM form. */
  certificate: string;
  contextFor(name: string): Promise<SecureContext>;
}

export async function createAuthority(): Promise<Authority> {
  const generate = () => webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
  const [keys, serverKeys] = await Promise.all([generate(), generate()]);
  const common = {
    signingAlgorithm: ALGORITHM,
    notBefore: new Date(Date.now() - DAY_MS),
    notAfter: new Date(Date.now() + 3650 * DAY_MS),
  };
  // Python 3.13 and later insist on the key usage and on both identifiers.
  const root = await x509.X509CertificateGenerator.createSelfSigned({
    ...common,
    name: "CN=Kody sandbox proxy",
    keys,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });

  async function issue(name: string): Promise<SecureContext> {
    const certificate = await x509.X509CertificateGenerator.create({
      ...common,
      subject: "CN=Package registry",
      issuer: root.subject,
      publicKey: serverKeys.publicKey,
      signingKey: keys.privateKey,
      extensions: [
        new x509.SubjectAlternativeNameExtension([{ type: isIP(name) ? "ip" : "dns", value: name }]),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
        await x509.AuthorityKeyIdentifierExtension.create(keys.publicKey),
      ],
    });
    const key = KeyObject.from(serverKeys.privateKey).export({ type: "pkcs8", format: "pem" });
    return createSecureContext({ key, cert: certificate.toString("pem") });
  }

  const issued = new LRUCache<string, Promise<SecureContext>>({ max: 1000, memoMethod: issue });
  return { certificate: root.toString("pem"), contextFor: (name) => issued.memo(name) };
}
