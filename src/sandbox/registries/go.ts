import { z } from "zod";
import { type Manager, redirecting, urlsIn, withoutEmpty } from "./manager.ts";

const NAMES = ["GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOVERSION"];

export const go: Manager = async ({ run }) => {
  const reported = z
    .record(z.string(), z.string())
    .parse(JSON.parse((await run("go", ["env", "-json", ...NAMES])) ?? "{}"));
  const { GOVERSION, GOPROXY = "", GOSUMDB = "off", ...rest } = reported;
  const clean = (setting: string) => setting.replace(/https?:\/\/[^\s,|]+/g, (url) => urlsIn(url)[0] ?? "");
  // "name", "name+key" or "name+key url".
  const [sumDatabase = `https://${GOSUMDB.split("+")[0]}`] = urlsIn(GOSUMDB);
  // Only large files are redirected, and a toolchain is the one large module that every proxy has.
  const largeFile = `golang.org/toolchain/@v/v0.0.1-${GOVERSION}.linux-amd64.zip`;
  return {
    env: withoutEmpty({ ...rest, GOPROXY: clean(GOPROXY), GOSUMDB: GOVERSION && clean(GOSUMDB) }),
    registries: [
      ...urlsIn(GOPROXY).map((url) => redirecting(url, largeFile)),
      ...(GOSUMDB === "off" ? [] : [{ url: sumDatabase }]),
    ],
  };
};
