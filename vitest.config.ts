import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";
import { PATIENCE_MS } from "./test/support/patience.ts";

/** Vitest starts with the largest files, but a short one that runs Kody would then leave a core idle at the end. */
class ServicesFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const isQuick = ({ moduleId }: TestSpecification) =>
      !/test\/(conversations|engine|cli|browser|eval|released|workspace|profile)\//.test(moduleId);
    return (await super.sort(files)).sort((a, b) => Number(isQuick(a)) - Number(isQuick(b)));
  }
}

export default defineConfig(({ mode }) => ({
  test: {
    include: [mode === "freeze" ? "test/released/freeze.ts" : "test/**/*.test.ts"],
    globalSetup: "test/support/build.ts",
    // Tests spend much of their time waiting on other processes.
    maxWorkers: 4,
    sequence: { sequencer: ServicesFirst },
    // Each worker then loads GitHub's descriptions, and compiles their validators, only once.
    isolate: false,
    unstubEnvs: true,
    // These limits end a test that hangs. None says how fast Kody is, so each is far above what a busy machine needs.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: PATIENCE_MS } },
  },
}));
