import { whole } from "../lib/format.ts";
import { withQuery } from "../lib/router.ts";

export function Pager({ page, pages }: { page: number; pages: number }) {
  if (pages === 0 || (pages === 1 && page === 1)) return null;
  const step = (to: number, label: string) => (
    <a class="button" href={withQuery({ page: to })} hidden={to < 1 || to > pages} onClick={() => scrollTo(0, 0)}>
      {label}
    </a>
  );
  return (
    <nav class="pager" aria-label="Pages of runs">
      {step(Math.min(page - 1, pages), "Previous")}
      <span class="muted">
        Page {whole(page)} of {whole(pages)}
      </span>
      {step(page + 1, "Next")}
    </nav>
  );
}

/** Links that set `days` in the address. */
export function Periods({ offered, chosen }: { offered: number[]; chosen: number }) {
  return (
    <nav class="switch push" aria-label="Period">
      {offered.map((days) => (
        <a key={days} href={withQuery({ days })} aria-current={days === chosen}>
          {days} days
        </a>
      ))}
    </nav>
  );
}
