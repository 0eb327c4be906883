import { defineConfig } from "vitest/config";

export default defineConfig(({ mode }) => ({
  test: {
    include: [mode === "freeze" ? "test/released/freeze.ts" : "test/**/*.test.ts"],
    globalSetup: "test/support/build.ts",
    // Tests spend much of their time waiting on other processes.
    maxWorkers: 3,
    // Each worker then loads GitHub's descriptions, and compiles their validators, only once.
    isolate: false,
    unstubEnvs: true,
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
}));
