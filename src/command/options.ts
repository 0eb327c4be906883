import { modelSchema } from "../config/repo-config.ts";
import { isRefName } from "../git/names.ts";
import { type Delay, qualifiesTime, readSpan, readTime } from "./delay.ts";

const MOST_ATTEMPTS = 5;

/** The flags that every command takes. */
export interface RunOptions {
  model?: string;
  budget?: number;
  attempts?: number;
  base?: string;
  delay?: Delay;
}

interface CommonFlag {
  /** Completes "`--flag` needs …". */
  needs: string;
  /** How many words its value may have. The longest value that can be read counts. */
  mostWords?: number;
  /** `next` is the word after the value. */
  read(text: string, next: string): RunOptions | undefined;
}

const delayed = (delay: Delay | undefined) => delay && { delay };

export const commonFlags: ReadonlyMap<string, CommonFlag> = new Map(
  Object.entries<CommonFlag>({
    model: {
      needs: "a model, written as `provider/model` or `automatic`",
      read(text) {
        const { data: model } = modelSchema.safeParse(text);
        return model ? { model } : undefined;
      },
    },
    budget: {
      needs: "an amount in dollars, such as `--budget 10`",
      read(text) {
        const budget = Number(/^\$?(\d{0,9}\.?\d{1,9})\$?$/.exec(text)?.[1]);
        return budget > 0 ? { budget } : undefined;
      },
    },
    attempts: {
      needs: `a number from 1 to ${MOST_ATTEMPTS}`,
      read(text) {
        const attempts = Number(/^\d$/.exec(text));
        return attempts >= 1 && attempts <= MOST_ATTEMPTS ? { attempts } : undefined;
      },
    },
    base: {
      needs: "the name of a branch, such as `--base release-1.x`",
      read(text) {
        const base = text.replace(/^refs\/heads\//, "");
        return base.length <= 255 && isRefName(`refs/heads/${base}`) ? { base } : undefined;
      },
    },
    in: {
      needs: "a length of time, such as `30m`, `2h` or `1d12h`",
      mostWords: 6,
      read: (text) => delayed(readSpan(text)),
    },
    at: {
      needs: "a time, such as `17:00` (UTC), `tomorrow 9:00 Europe/Berlin` or `2027-03-01T09:00+01:00`",
      mostWords: 5,
      read: (text, next) => (qualifiesTime(next) ? undefined : delayed(readTime(text))),
    },
  }),
);
