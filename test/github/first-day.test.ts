import { describe } from "vitest";

// How GitHub behaves on a bad day. One test file, so that its descriptions load once.
describe("tokens and refusals", () => import("./first-day/requests.ts"));
describe("pushes", () => import("./first-day/pushes.ts"));
describe("CI and merging", () => import("./first-day/merging.ts"));
describe("missed deliveries", () => import("./first-day/deliveries.ts"));
describe("set-up", () => import("./first-day/set-up.ts"));
