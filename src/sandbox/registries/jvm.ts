import { readdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { PROXY_PORT } from "../protocol.ts";
import { readJarEntry } from "./jar.ts";
import { type Manager, redirecting, urlsIn } from "./manager.ts";
import { JAVA_TRUST } from "./trust.ts";

const repository = (url: string) => redirecting(url, "junit/junit/4.13.2/junit-4.13.2.jar");

/** The contents of each `<name>` element. Maven's settings are too regular to need more of a parser. */
function elements(xml: string, name: string): string[] {
  const found = xml.replace(/<!--.*?-->/gs, "").matchAll(new RegExp(`<${name}>(.*?)</${name}>`, "gs"));
  return [...found].map(([, content = ""]) => content.trim());
}

async function readFromJars(program: string | undefined, jarName: RegExp, entry: string): Promise<string> {
  if (!program) return "";
  const lib = join(dirname(program), "../lib");
  const jars = (await readdir(lib, { recursive: true })).filter((name) => jarName.test(basename(name)));
  return (await Promise.all(jars.map((name) => readJarEntry(join(lib, name), entry)))).join("\n");
}

/** Maven ignores the proxy variables. Its start script reads /etc/mavenrc, which hands it a settings file. */
export const maven: Manager = async ({ environment, home, find, read }) => {
  const program = await find("mvn");
  const files = [join(home, ".m2/settings.xml"), ...(program ? [join(dirname(program), "../conf/settings.xml")] : [])];
  const settings = (await Promise.all(files.map(read))).join("\n");
  const urlOf = (xml: string) =>
    urlsIn(elements(xml, "url")[0]?.replace(/\$\{env\.(\w+)\}/g, (_, name) => environment[name] ?? ""))[0];
  const entries = (xml: string, name: string) =>
    elements(xml, name).flatMap((entry, position) => {
      const url = urlOf(entry);
      if (!url || elements(entry, "blocked")[0] === "true") return [];
      const scope = elements(entry, "mirrorOf").map((value) => `<mirrorOf>${value}</mirrorOf>`);
      const id = elements(entry, "id")[0] ?? `${name}-${position}`;
      return [{ url, xml: `<${name}><id>${id}</id><url>${url}</url>${scope.join("")}</${name}>` }];
    });
  const active = elements(settings, "profile").filter(
    (profile) =>
      elements(profile, "activeByDefault")[0] === "true" ||
      elements(settings, "activeProfile").includes(elements(profile, "id")[0] ?? ""),
  );
  const mirrors = entries(settings, "mirror");
  const repositories = entries(active.join(""), "repository");
  const plugins = entries(active.join(""), "pluginRepository");
  const proxies = ["http", "https"].map(
    (protocol) =>
      `<proxy><id>${protocol}</id><protocol>${protocol}</protocol><host>127.0.0.1</host><port>${PROXY_PORT}</port><nonProxyHosts>localhost|127.*</nonProxyHosts></proxy>`,
  );
  const list = (items: { xml: string }[]) => items.map(({ xml }) => xml).join("");
  return {
    files: {
      mavenrc: `set -- --global-settings /etc/kody/maven.xml "$@"\nMAVEN_OPTS="${JAVA_TRUST} $MAVEN_OPTS"\n`,
      "kody/maven.xml": `<settings>
  <interactiveMode>false</interactiveMode>
  <proxies>${proxies.join("")}</proxies>
  <mirrors>${list(mirrors)}</mirrors>
  <profiles><profile>
    <id>kody</id>
    <repositories>${list(repositories)}</repositories>
    <pluginRepositories>${list(plugins)}</pluginRepositories>
  </profile></profiles>
  <activeProfiles><activeProfile>kody</activeProfile></activeProfiles>
</settings>
`,
    },
    registries: [...mirrors, ...repositories, ...plugins].map(({ url }) => repository(url)),
    async defaults() {
      const superPom = await readFromJars(program, /^maven-model-builder/, "org/apache/maven/model/pom-4.0.0.xml");
      return entries(superPom, "repository").map(({ url }) => repository(url));
    },
  };
};

/** Gradle's settings are programs, which cannot be carried over. Its defaults are constants in two classes. */
export const gradle: Manager = async ({ find }) => ({
  env: {
    GRADLE_OPTS: ["http", "https"]
      .map((protocol) => `-D${protocol}.proxyHost=127.0.0.1 -D${protocol}.proxyPort=${PROXY_PORT}`)
      .concat(JAVA_TRUST)
      .join(" "),
  },
  registries: [],
  async defaults() {
    const program = await find("gradle");
    const constantsOf = async (name: string) =>
      urlsIn(
        (
          await readFromJars(program, /^gradle-(core-api|dependency-management)-\d/, `org/gradle/api/${name}.class`)
        ).replace(/[^!-~]/g, " "),
      );
    const portalFile = "com/gradle/develocity-gradle-plugin/3.17/develocity-gradle-plugin-3.17.jar";
    return [
      ...(await constantsOf("artifacts/ArtifactRepositoryContainer")).map(repository),
      ...(await constantsOf("internal/artifacts/BaseRepositoryFactory")).map((url) => redirecting(url, portalFile)),
    ];
  },
});
