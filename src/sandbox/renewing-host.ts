import { createSandboxHost } from "./index.ts";
import type { SandboxHost, SandboxHostOptions } from "./types.ts";

/** A host for a process that runs for long: if its folder is deleted, as by someone freeing space, it starts anew. */
export async function createRenewingHost(options: SandboxHostOptions): Promise<SandboxHost> {
  const first = await createSandboxHost(options);
  const hosts = [first];
  let latest = Promise.resolve(first);
  let isClosed = false;

  /** Calls queue up here, so that several which find the folder gone start only one new host. */
  function intact(): Promise<SandboxHost> {
    const before = latest;
    const next = before.then(async (host) => {
      if (isClosed || (await host.isIntact())) return host;
      options.log.warn("The sandboxes' folder was deleted, and is made again");
      const renewed = await createSandboxHost(options);
      hosts.push(renewed);
      return renewed;
    });
    latest = next.catch(() => before);
    return next;
  }

  return {
    ...first,
    open: async (sandbox) => (await intact()).open(sandbox),
    openNetwork: async (network) => (await intact()).openNetwork(network),
    async close() {
      isClosed = true;
      await latest;
      await Promise.all(hosts.map((host) => host.close()));
    },
  };
}
