import { AnthropicVertex } from "@anthropic-ai/vertex-sdk";
import { type AuthClient, GoogleAuth, OAuth2Client } from "google-auth-library";
import type { Environment } from "../../config/environment.ts";
import type { Endpoint } from "../endpoints.ts";
import { anthropicOptions, withoutAmbientHeaders } from "./anthropic.ts";
import { type Client, shareWithSdk, signIn } from "./client.ts";
import { OpenAIClient } from "./openai.ts";

/** Google Vertex AI, with an access token or else Application Default Credentials. */
export async function connect(endpoint: Endpoint, environment: Environment): Promise<Client> {
  const { protocol, baseURL, apiKey, region, project } = endpoint;
  shareWithSdk(environment, /^(GOOGLE_|CLOUDSDK_|GCE_|METADATA_SERVER_DETECTION$)/);
  const authClient: AuthClient = apiKey
    ? new OAuth2Client({ credentials: { access_token: apiKey } })
    : await signIn(
        new GoogleAuth({ projectId: project, scopes: "https://www.googleapis.com/auth/cloud-platform" }).getClient(),
      );
  if (protocol === "messages") {
    return withoutAmbientHeaders(
      new AnthropicVertex({ ...anthropicOptions, baseURL, region, projectId: project, authClient }),
    );
  }
  return new OpenAIClient({ baseURL, apiKey: async () => (await signIn(authClient.getAccessToken())).token ?? "" });
}
