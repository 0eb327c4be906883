import { useState } from "preact/hooks";
import { dollars, tokens } from "../../src/figures.ts";
import type { Spender } from "../../src/server/api-types.ts";
import { whole } from "../lib/format.ts";

const RANKED_AT_FIRST = 6;

interface Props {
  title: string;
  /** Most first. */
  spenders: Spender[];
  /** Where a name leads. */
  linkTo?(name: string): string;
}

export function Ranking({ title, spenders, linkTo }: Props) {
  const [isWhole, setWhole] = useState(false);
  const shown = isWhole ? spenders : spenders.slice(0, RANKED_AT_FIRST);
  const rest = spenders.slice(shown.length);
  const most = spenders[0]?.usd || 1;
  return (
    <section class="card ranking" aria-label={title}>
      <h3 class="muted">{title}</h3>
      {spenders.length === 0 && <p class="muted">No model was used in these days.</p>}
      {shown.map(({ name, usd, tokens: used }, at) => (
        <div key={at} class="rank">
          <span>{!name ? <em class="muted">Not recorded</em> : linkTo ? <a href={linkTo(name)}>{name}</a> : name}</span>
          <span class="muted">{used > 0 && `${tokens(used)} tokens`}</span>
          <span>{usd === undefined ? "no price" : dollars(usd)}</span>
          <span class="track">
            <span style={{ width: `${((usd ?? 0) / most) * 100}%` }} />
          </span>
        </div>
      ))}
      {rest.length > 0 && (
        <p class="heading centred muted">
          And {dollars(rest.reduce((total, { usd = 0 }) => total + usd, 0))} across {whole(rest.length)} more.
          <button type="button" class="quiet push" onClick={() => setWhole(true)}>
            Show all
          </button>
        </p>
      )}
    </section>
  );
}
