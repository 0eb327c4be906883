import { AnthropicBedrock } from "@anthropic-ai/bedrock-sdk";
import { defaultProvider } from "@aws-sdk/credential-provider-node";
import { FetchHttpHandler } from "@smithy/fetch-http-handler";
import { bedrock } from "openai/providers/bedrock/aws";
import type { Environment } from "../../config/environment.ts";
import type { Endpoint } from "../endpoints.ts";
import { anthropicOptions, withoutAmbientHeaders } from "./anthropic.ts";
import { type Client, shareWithSdk, signIn } from "./client.ts";
import { OpenAIClient } from "./openai.ts";

/** Amazon Bedrock, with its API key or else AWS's chain of credentials. */
export function connect({ protocol, baseURL, apiKey, region }: Endpoint, environment: Environment): Client {
  shareWithSdk(environment, /^AWS_/);
  // Through `fetch`, its calls to STS and SSO follow the operator's proxy.
  const chain = defaultProvider({ clientConfig: { region, requestHandler: new FetchHttpHandler() } });
  const credentialProvider = () => signIn(chain());
  if (protocol !== "messages") {
    return new OpenAIClient({
      provider: bedrock({ baseURL, region, ...(apiKey ? { apiKey } : { credentialProvider }) }),
    });
  }
  const login = { apiKey: apiKey || null, providerChainResolver: async () => credentialProvider };
  return withoutAmbientHeaders(new AnthropicBedrock({ ...anthropicOptions, ...login, baseURL, awsRegion: region }));
}
