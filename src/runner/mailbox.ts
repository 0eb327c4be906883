import type { Mail, MailOf } from "../store/mail.ts";
import type { Runs } from "../store/runs.ts";

/** A working run's copy of its mail. */
export class Mailbox {
  private letters: Mail[] = [];
  /** How much mail the store had counted when this copy was made. */
  count = 0;

  constructor(
    private readonly runs: Runs,
    private readonly runId: string,
  ) {}

  async catchUp(count: number): Promise<void> {
    if (count <= this.count) return;
    this.letters = await this.runs.mail(this.runId);
    this.count = Math.max(count, this.count);
  }

  all<Type extends Mail["type"]>(type: Type): MailOf<Type>[] {
    return this.letters.filter((mail): mail is MailOf<Type> => mail.type === type);
  }

  replyTo(wait: string): MailOf<"reply"> | undefined {
    return this.all("reply").find((reply) => reply.wait === wait);
  }

  /** A `retry` takes back the `cancel` before it. */
  cancellation(): MailOf<"cancel"> | undefined {
    return this.sinceRetry("cancel")[0];
  }

  takeovers(): MailOf<"takeover">[] {
    return this.sinceRetry("takeover");
  }

  private sinceRetry<Type extends Mail["type"]>(type: Type): MailOf<Type>[] {
    const retriedAt = this.all("retry").at(-1)?.at ?? 0;
    return this.all(type).filter((mail: Mail) => mail.at > retriedAt);
  }
}
