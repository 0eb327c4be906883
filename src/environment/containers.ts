import { posix } from "node:path";
import { parse as parseDotenv } from "dotenv";
import { type ParseError, parse as parseJsonc } from "jsonc-parser";
import { z } from "zod";
import { type Files, joinPath } from "./files.ts";
import { addFindings, type Findings, noFindings, variablesFrom } from "./findings.ts";
import type { Origin, Service, ServiceKind } from "./types.ts";
import type { Pin } from "./version-files.ts";
import { toolName, toRange } from "./versions.ts";
import { misshapen, oneOrMore, readYaml, scalar, scalars } from "./yaml-file.ts";

const images: Record<ServiceKind, { name: RegExp; port: number }> = {
  postgres: { name: /^(postgres(ql)?(-ssl)?|postgis|pgvector)$/, port: 5432 },
  mysql: { name: /^mysql(-server)?$/, port: 3306 },
  mariadb: { name: /^mariadb$/, port: 3306 },
  redis: { name: /^redis(-stack(-server)?)?$/, port: 6379 },
  valkey: { name: /^valkey$/, port: 6379 },
  mongodb: { name: /^mongo(db)?(-community-server)?$/, port: 27017 },
};

export const composeFiles = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];

function parseImage(image: string): { name: string; version: string } {
  const [name = "", tag = ""] = posix.basename(image.trim().toLowerCase().split("@")[0] ?? "").split(":");
  return { name, version: /^(?:v|pg)?(\d+(\.\d+)*)/.exec(tag)?.[1] ?? "*" };
}

/** Undefined for an image that is no database that Kody has. `ports` are in Docker's `host:container` form. */
export function serviceOf(
  image: string,
  { ports = [], hosts = [], env = {} }: { ports?: string[]; hosts?: string[]; env?: Record<string, string> } = {},
): Service | undefined {
  const { name, version } = parseImage(image);
  const kind = (Object.keys(images) as ServiceKind[]).find((each) => images[each].name.test(name));
  if (!kind) return undefined;
  const published = ports.map((port) => Number(port.split(":").at(-2))).filter((port) => port > 1023 && port < 65536);
  return {
    kind,
    // A database's patch releases do not differ in what tests see.
    version: version.split(".", kind === "postgres" && !version.startsWith("9.") ? 1 : 2).join("."),
    ports: [...new Set([...published, images[kind].port])],
    hosts: hosts.filter((host) => /^\w[\w.-]*$/.test(host)),
    env,
  };
}

/** The toolchain that an image such as `node:22-slim` or `devcontainers/python:1-3.12` brings. */
export function toolOfImage(image: string, origin: Origin): Pin[] {
  // A dev container's tag starts with the version of the image itself.
  const { name, version } = parseImage(image.replace(/(devcontainers\/[\w-]+:)(\d+|dev)-(?=\d)/, "$1"));
  const tool = toolName(name.replace(/^(java|type)script-node$/, "node").replace("eclipse-temurin", "java"));
  const range = /^(node|python|go|rust|ruby|php|java)$/.test(tool) && toRange(tool, version);
  return range ? [{ tool, range, origin }] : [];
}

const composePort = z.union([
  scalar,
  z.object({ published: scalar.default(""), target: scalar }).transform((port) => `${port.published}:${port.target}`),
]);
const composeSchema = z.object({
  services: z.record(
    z.string(),
    z.object({
      image: scalar.default(""),
      ports: z.array(composePort).catch([]),
      environment: z.union([z.array(scalar).transform((lines) => parseDotenv(lines.join("\n"))), scalars]),
    }),
  ),
});

/** The databases in a compose file: all, or those that are `named`. Anything else that is named is not checked. */
export async function readCompose(files: Files, file: string, named: string[] = []): Promise<Findings> {
  const found = noFindings();
  const source = await readYaml(files, file);
  if ("reason" in source) return addFindings(found, { unchecked: [source] });
  const { data, error } = composeSchema.safeParse(source.value);
  if (error) return addFindings(found, { unchecked: [misshapen(file, source, [], error)] });
  const variables = parseDotenv(await files.read(joinPath(posix.dirname(file), ".env")));
  const fill = (text: string) =>
    text.replace(
      /\$\{(\w+)(?::?-([^{}]*)|:?\?[^{}]*)?\}/g,
      (_, name: string, fallback = "") => variables[name] || fallback,
    );
  for (const [name, { image, ports, environment }] of Object.entries(data.services)) {
    if (named.length > 0 && !named.includes(name)) continue;
    const origin = source.originOf(["services", name]);
    const env = Object.fromEntries(Object.entries(environment).map(([key, value]) => [key, fill(value)]));
    const service = serviceOf(fill(image), { ports: ports.map(fill), hosts: [name], env });
    if (service) found.services.push({ ...service, origin });
    else if (named.length > 0) found.unchecked.push({ what: `The service ${name}`, reason: "needs Docker", origin });
  }
  return found;
}

const devContainerSchema = z.object({
  image: z.string().catch(""),
  features: z.record(z.string(), z.union([z.string().transform((version) => ({ version })), scalars])).catch({}),
  dockerComposeFile: oneOrMore.catch([]),
  containerEnv: scalars,
  remoteEnv: scalars,
});

export async function readDevContainer(files: Files): Promise<Findings> {
  const found = noFindings();
  const file = [".devcontainer/devcontainer.json", ".devcontainer.json"].find(files.has);
  if (!file) return found;
  const [text, errors, origin] = [await files.read(file), [] as ParseError[], { file }];
  const { data } = devContainerSchema.safeParse(parseJsonc(text, errors, { allowTrailingComma: true }));
  if (!data || errors[0]) {
    const line = text.slice(0, errors[0]?.offset ?? 0).split("\n").length;
    return addFindings(found, { unchecked: [{ what: file, reason: "is not valid JSON", origin: { file, line } }] });
  }
  for (const [id, { version = "latest" }] of Object.entries(data.features)) {
    found.tools.push(...toolOfImage(`${parseImage(id).name}:${version}`, origin));
  }
  found.tools.push(...toolOfImage(data.image, origin));
  const variables = Object.entries({ ...data.containerEnv, ...data.remoteEnv });
  // The others are filled in from the developer's own machine, or name the container's folders.
  found.env = variablesFrom(Object.fromEntries(variables.filter(([, value]) => !/^\/|\$\{/.test(value))), origin);
  for (const name of data.dockerComposeFile) {
    addFindings(found, await readCompose(files, joinPath(posix.dirname(file), name)));
  }
  return found;
}
