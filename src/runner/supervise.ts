import type { Services } from "../services/services.ts";
import { type Lease, leaseLost } from "../store/lease.ts";
import type { Wait } from "../store/run-record.ts";
import { runWords } from "../thread/wording/endings.ts";
import type { Mailbox } from "./mailbox.ts";

/** Mail is announced at once. This is how soon it is noticed if the announcement was missed. */
const LONGEST_HEARTBEAT_MS = 1000;
/** What a model call or a command in flight gets to finish before a takeover cuts it off. */
const TAKEOVER_GRACE_MS = 500;

/** Ends an attempt with nothing having gone wrong. A step that it cuts short runs again when the run goes on. */
export class Interruption extends Error {
  constructor(
    readonly kind: "cancel" | "shutdown" | "takeover" | "wait",
    readonly wait?: Wait,
  ) {
    super(`The run was interrupted (${kind}).`);
  }
}

interface Options {
  services: Services;
  runId: string;
  lease: Lease;
  mailbox: Mailbox;
  stopping: AbortSignal;
}

/** Keeps a working run's lease, reads its mail, and aborts it when it must stop. */
export function supervise({ services, runId, lease, mailbox, stopping }: Options) {
  const controller = new AbortController();
  const abort = (reason: unknown) => controller.abort(reason);
  const { stallMs } = services.settings;
  let renewedAt = Date.now();
  let quietUntil = Date.now() + stallMs;
  let wantsTakeover = () => false;

  async function renew(): Promise<void> {
    const askedAt = Date.now();
    const mailCount = await lease.renew();
    renewedAt = askedAt;
    await mailbox.catchUp(mailCount);
    if (mailbox.cancellation()) abort(new Interruption("cancel"));
    if (wantsTakeover()) setTimeout(() => wantsTakeover() && abort(new Interruption("takeover")), TAKEOVER_GRACE_MS);
  }

  const heartbeat = setInterval(
    () => {
      // With Redis out of reach, another worker may already hold the lease.
      if (Date.now() - renewedAt > lease.ms) abort(leaseLost());
      else if (Date.now() > quietUntil) abort(runWords.stalled(stallMs));
      renew().catch(abort);
    },
    Math.min(lease.ms / 4, LONGEST_HEARTBEAT_MS),
  );
  const stopListening = services.store.notifications.on("mail", runId, () => renew().catch(abort));
  const shutDown = () => abort(new Interruption("shutdown"));
  stopping.addEventListener("abort", shutDown);
  if (stopping.aborted) shutDown();

  return {
    signal: controller.signal,
    abort,
    alive(quietMs = 0) {
      quietUntil = Date.now() + stallMs + quietMs;
    },
    /** While this says yes, work in flight is cut off. */
    interruptWhen(wanted: () => boolean) {
      wantsTakeover = wanted;
    },
    stop() {
      clearInterval(heartbeat);
      stopListening();
      stopping.removeEventListener("abort", shutDown);
    },
  };
}

export type Supervisor = ReturnType<typeof supervise>;
