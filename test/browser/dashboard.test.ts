import { describe } from "vitest";
import "./dashboard/setup.ts";

// One test file, so that all share one browser and one Kody. The last part takes that Kody apart.
describe("the basics", () => import("./dashboard/basics.ts"));
describe("a run's page", () => import("./dashboard/run-page.ts"));
describe("lists and figures", () => import("./dashboard/lists.ts"));
describe("repositories and settings", () => import("./dashboard/settings.ts"));
describe("behind a proxy", () => import("./dashboard/proxy.ts"));
describe("when a part is down", () => import("./dashboard/outages.ts"));
