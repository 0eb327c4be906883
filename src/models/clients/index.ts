import type { Environment } from "../../config/environment.ts";
import type { Endpoint } from "../endpoints.ts";
import type { Client } from "./client.ts";

/** Imported on demand, since each SDK costs start-up time and memory. */
function sdkFor({ cloud, protocol, apiKey }: Endpoint) {
  if (cloud === "bedrock") return import("./bedrock.ts");
  if (cloud === "vertex") return import("./vertex.ts");
  if (cloud === "azure" && !apiKey) return import("./azure.ts");
  return protocol === "messages" ? import("./anthropic.ts") : import("./openai.ts");
}

/** One client for each endpoint, so that runs share its connections and its sign-in. */
export function createClients(environment: Environment): (endpoint: Endpoint) => Promise<Client> {
  const clients = new Map<string, Promise<Client>>();
  return (endpoint) => {
    const key = `${endpoint.protocol} ${endpoint.baseURL} ${endpoint.keyVariable}`;
    const client = clients.get(key) ?? sdkFor(endpoint).then((sdk) => sdk.connect(endpoint, environment));
    clients.set(key, client);
    // A sign-in that failed may be mended while Kody runs.
    client.catch(() => clients.delete(key));
    return client;
  };
}
