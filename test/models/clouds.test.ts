import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, onTestFinished, test } from "vitest";
import { call, streamError, submit } from "../../sim/model/index.ts";
import { readEndpoint } from "../../src/models/endpoints.ts";
import { parseSpec } from "../../src/models/providers.ts";
import { setUp } from "./support.ts";

let home = "";
let before = {};

// No SDK may find this machine's own credentials, or look for a cloud's metadata service.
beforeEach(async () => {
  home = await mkdtemp(join(tmpdir(), "kody-cloud-"));
  before = { ...process.env };
  for (const name of Object.keys(process.env)) {
    if (/^(AWS|AZURE|GOOGLE|GCE|CLOUDSDK)_|_proxy$/i.test(name)) delete process.env[name];
  }
  Object.assign(process.env, {
    HOME: home,
    PATH: `${home}:/bin`,
    AWS_EC2_METADATA_DISABLED: "true",
    METADATA_SERVER_DETECTION: "none",
    AZURE_TOKEN_CREDENTIALS: "AzureCliCredential",
    ANTHROPIC_CUSTOM_HEADERS: "x-ambient: 1",
  });
  await writeFile(join(home, "az"), "#!/bin/sh\necho \"Please run 'az login'\" >&2; exit 1", { mode: 0o755 });
});

afterEach(async () => {
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, before);
  await rm(home, { recursive: true });
});

const places = { AWS_REGION: "eu-west-1", GOOGLE_CLOUD_PROJECT: "acme" };

/** `signIn` gets the secret that the server wants, and gives the variables that replace the provider's key. */
async function inCloud(spec, signIn = undefined) {
  const provider = spec.split("/")[0];
  const key = `${provider.toUpperCase()}_API_KEY`;
  const environment = async (server) => ({
    ...places,
    ...(signIn && { [key]: "", ...(await signIn(server.env(provider)[key])) }),
  });
  const world = await setUp([spec], { environment });
  world.server.script("", [call("read"), submit()]);
  return world;
}

const awsKeys = (secret) => ({ AWS_ACCESS_KEY_ID: secret, AWS_SECRET_ACCESS_KEY: "dummy" });

async function awsProfile(secret) {
  await writeFile(join(home, "aws"), `[kody]\naws_access_key_id=${secret}\naws_secret_access_key=dummy\n`);
  return { AWS_PROFILE: "kody", AWS_SHARED_CREDENTIALS_FILE: join(home, "aws") };
}

async function azureCli(accessToken) {
  await writeFile(join(home, "az"), `#!/bin/sh\necho '${JSON.stringify({ accessToken, expires_on: 4e9 })}'`);
  return {};
}

/** Workload identity federation, with a token service of our own. */
async function googleFederation(access_token) {
  const tokens = createServer((_, response) =>
    response.setHeader("content-type", "application/json").end(JSON.stringify({ access_token, expires_in: 3600 })),
  );
  await once(tokens.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void tokens.close());
  const file = join(home, "google.json");
  const account = {
    type: "external_account",
    audience: "kody",
    subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
    token_url: `http://127.0.0.1:${tokens.address().port}/token`,
    credential_source: { file },
  };
  await writeFile(file, JSON.stringify(account));
  return { GOOGLE_APPLICATION_CREDENTIALS: file };
}

test.each([
  ["azure/gpt-5.5", "a key", undefined],
  ["azure/gpt-5.5", "Entra ID", azureCli],
  ["bedrock/eu.anthropic.claude-sonnet-5-5", "a key", (key) => ({ AWS_BEARER_TOKEN_BEDROCK: key })],
  ["bedrock/global.anthropic.claude-haiku-4-5-20251001-v1:0", "access keys", awsKeys],
  ["bedrock/eu.anthropic.claude-sonnet-5-5", "a profile", awsProfile],
  ["bedrock/openai.gpt-5.5", "access keys", awsKeys],
  ["vertex/claude-sonnet-4-5@20250929", "default credentials", googleFederation],
  ["vertex/gemini-3.5-flash", "default credentials", googleFederation],
  ["vertex/claude-opus-5-5", "a token", undefined],
])("%s converses with %s, at its listed price", async (spec, _, signIn) => {
  const { server, startRun } = await inCloud(spec, signIn);
  const run = startRun();
  await run.turn();
  const { message, usage } = await run.turn();
  expect(message.calls).toMatchObject([{ name: "submit" }]);
  expect([usage.cached > 0, usage.usd > 0, usage.assumed]).toEqual([true, true, undefined]);
  expect(server.requests.map(({ rejected, headers }) => rejected ?? headers["x-ambient"])).toEqual([
    undefined,
    undefined,
  ]);
});

test.each([
  ["azure/gpt-5.5", "az login"],
  ["bedrock/eu.anthropic.claude-sonnet-5-5", "AWS_PROFILE"],
  ["bedrock/openai.gpt-5.5", "AWS_PROFILE"],
  ["vertex/claude-opus-5-5", "GOOGLE_APPLICATION_CREDENTIALS"],
])("%s with no sign-in fails at once, and says how to sign in", async (spec, advice) => {
  const { server, startRun } = await inCloud(spec, () => ({}));
  await expect(startRun().turn()).rejects.toMatchObject({ hint: expect.stringContaining(advice) });
  expect(server.requests).toEqual([]);
});

test("an exception within Bedrock's stream is read by its type", async () => {
  const { server, startRun } = await inCloud("bedrock/eu.anthropic.claude-sonnet-5-5");
  server.script("", streamError({ type: "throttlingException", message: "Too many tokens." }));
  expect((await startRun().turn()).detail).toContain("rate limited");
});

test.each([
  ["azure/mine", { AZURE_OPENAI_ENDPOINT: "https://a.openai.azure.com/" }, "https://a.openai.azure.com/openai/v1"],
  [
    "azure/mine",
    {
      AZURE_OPENAI_ENDPOINT: "https://openai-a.openai.azure.com/openai/deployments/mine/chat/completions?api-version=1",
    },
    "https://openai-a.openai.azure.com/openai/v1",
  ],
  ["bedrock/eu.anthropic.claude-opus-5-5", places, "https://bedrock-runtime.eu-west-1.amazonaws.com"],
  ["bedrock/openai.gpt-5.5", places, "https://bedrock-mantle.eu-west-1.api.aws/openai/v1"],
  ["bedrock/qwen.qwen3-coder", places, "https://bedrock-mantle.eu-west-1.api.aws/v1"],
  [
    "vertex/claude-opus-5-5",
    { ...places, GOOGLE_CLOUD_LOCATION: "us-east5" },
    "https://us-east5-aiplatform.googleapis.com/v1",
  ],
  [
    "vertex/gemini-3.5-flash",
    places,
    "https://aiplatform.googleapis.com/v1/projects/acme/locations/global/endpoints/openapi",
  ],
])("%s with %j is at %s", (spec, environment, address) => {
  expect(readEndpoint(parseSpec(spec), environment, true).baseURL).toBe(address);
});

test("a repository alone cannot spend the machine's cloud account", () => {
  expect(["bedrock/claude", "vertex/claude"].map((spec) => readEndpoint(parseSpec(spec), places, false))).toEqual([
    "BEDROCK_REGION is not set",
    "VERTEX_PROJECT is not set",
  ]);
});
