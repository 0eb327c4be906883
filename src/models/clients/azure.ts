import { DefaultAzureCredential, getBearerTokenProvider } from "@azure/identity";
import type { Environment } from "../../config/environment.ts";
import type { Endpoint } from "../endpoints.ts";
import { type Client, shareWithSdk, signIn } from "./client.ts";
import { OpenAIClient } from "./openai.ts";

/** Azure OpenAI with Microsoft Entra ID. With a key it needs no client of its own. */
export function connect({ baseURL }: Endpoint, environment: Environment): Client {
  shareWithSdk(environment, /^AZURE_/);
  const token = getBearerTokenProvider(new DefaultAzureCredential(), "https://cognitiveservices.azure.com/.default");
  return new OpenAIClient({ baseURL, apiKey: () => signIn(token()) });
}
