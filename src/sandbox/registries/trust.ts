import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { certificatesIn, javaTrustStore } from "../network/certificates.ts";
import type { Machine } from "./manager.ts";

const SYSTEM_FOLDER = "/etc/ssl/certs";
const SYSTEM_BUNDLES = [
  `${SYSTEM_FOLDER}/ca-certificates.crt`,
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/cert.pem",
];
/** Each replaces a program's built-in list. */
const BUNDLE_VARIABLES = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO"];
/** Where one of these is not set, programs go by those above. */
const OPTIONAL_VARIABLES = ["CURL_CA_BUNDLE"];

const withoutBreaks = (certificate: string) => certificate.replace(/\s/g, "");

export const JAVA_TRUST = "-Djavax.net.ssl.trustStore=/etc/kody/ca/java.jks";

/**
 * The certificate authorities that this machine trusts, by its system, its variables or a package manager's own
 * file; and the settings by which a sandbox trusts those and the proxy's too.
 */
export async function readTrust({ environment, read }: Machine, managersFiles: string[], proxyCertificate: string) {
  const readAll = async (files: (string | undefined)[]) =>
    (await Promise.all([...new Set(files)].map((file) => (file ? read(file) : "")))).flatMap(certificatesIn);
  const folders = (environment.SSL_CERT_DIR ?? "").split(":").filter((folder) => folder && folder !== SYSTEM_FOLDER);
  const inFolders = await Promise.all(
    folders.map(async (folder) => (await readdir(folder).catch(() => [])).map((name) => join(folder, name))),
  );
  const variables = [...BUNDLE_VARIABLES, ...OPTIONAL_VARIABLES.filter((name) => environment[name])];
  const [extra, general] = await Promise.all([
    readAll([environment.NODE_EXTRA_CA_CERTS, ...managersFiles]),
    readAll([...SYSTEM_BUNDLES, ...variables.map((name) => environment[name]), ...inFolders.flat()]),
  ]);
  const trusted = [...new Set([...(general.length > 0 ? general : rootCertificates), ...extra])];
  const builtIn = new Set(rootCertificates.map(withoutBreaks));
  const bundle = (certificates: string[]) => `${[...certificates, proxyCertificate].join("\n")}\n`;
  return {
    trusted: [...trusted, ...rootCertificates],
    files: {
      "kody/ca/all.pem": bundle(trusted),
      // Node 20 reads this one at every start, and machines often name their whole list as the extra one.
      "kody/ca/extra.pem": bundle([...new Set(extra)].filter((each) => !builtIn.has(withoutBreaks(each)))),
      "kody/ca/java.jks": javaTrustStore([...trusted, proxyCertificate]),
    },
    env: {
      ...Object.fromEntries(variables.map((name) => [name, "/etc/kody/ca/all.pem"])),
      NODE_EXTRA_CA_CERTS: "/etc/kody/ca/extra.pem",
    },
  };
}
