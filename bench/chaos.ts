import { brokenPromises, runChaos } from "./chaos-run.ts";

const options = {
  seed: Number(process.argv[2] ?? 1),
  repositories: 20,
  commands: 200,
  killEveryMs: 3000,
  timeoutMs: 900_000,
};
const result = await runChaos(options);
const broken = brokenPromises(result, options);
console.log({ seed: options.seed, ...result });
console.log(broken.length === 0 ? "Every promise was kept." : broken.join("\n"));
process.exit(broken.length === 0 ? 0 : 1);
