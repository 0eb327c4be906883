import { useState } from "preact/hooks";
import { dayName } from "../lib/format.ts";

const HEIGHT = 100;

interface Props<Day> {
  title: string;
  /** The whole period's figure, and what it is. */
  figure: string;
  note: string;
  days: Day[];
  /** Several are stacked. A day without a value is a gap, not a zero. */
  series: { tone: string; value(day: NoInfer<Day>): number | undefined }[];
  shape: "bars" | "line";
  /** The value at the top of the plot, from the largest one. */
  top?(largest: number): number;
  format(value: number): string;
  describe(day: NoInfer<Day>): string;
}

/** The next round number: 1, 2, 3, 4, 5, 6 or 8 times a power of ten. */
export function roundUp(value: number): number {
  if (value <= 0) return 1;
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 5, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** A figure for each day. Pointing at a day, or the arrow keys, read it out. */
export function Plot<Day extends { start: number }>(props: Props<Day>) {
  const { title, figure, note, days, series, shape, top = roundUp, format, describe } = props;
  const [picked, setPicked] = useState<number>();
  const totals = days.map((day) => series.reduce((sum, { value }) => sum + (value(day) ?? 0), 0));
  const most = top(Math.max(...totals));
  const heightOf = (value: number) => (value / most) * HEIGHT;
  const at = Math.min(picked ?? days.length, days.length - 1);
  const [first, current, last] = [days[0], days[at], days.at(-1)];
  if (!first || !current || !last) return null;
  const reading = `${dayName(current.start)}: ${describe(current)}`;

  function point(event: PointerEvent & { currentTarget: Element }) {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    setPicked(Math.max(0, Math.floor(((event.clientX - left) / width) * days.length)));
  }

  function step(event: KeyboardEvent) {
    if (event.key === "ArrowLeft") setPicked(Math.max(0, at - 1));
    if (event.key === "ArrowRight") setPicked(at + 1);
  }

  return (
    <section class="card plot">
      <h3 class="muted">{title}</h3>
      <span class="figure">{figure}</span>
      <span class="muted clipped">{picked === undefined ? note : reading}</span>
      <span class="axis top">{format(most)}</span>
      <div
        role="slider"
        tabIndex={0}
        aria-label={`${title} by day`}
        aria-valuemin={0}
        aria-valuemax={days.length - 1}
        aria-valuenow={at}
        aria-valuetext={reading}
        onPointerMove={point}
        onPointerLeave={() => setPicked(undefined)}
        onFocus={() => setPicked(at)}
        onBlur={() => setPicked(undefined)}
        onKeyDown={step}
      >
        <svg viewBox={`0 0 ${days.length} ${HEIGHT}`} preserveAspectRatio="none" aria-hidden="true">
          {picked !== undefined && <rect class="picked" x={at} width="1" height={HEIGHT} />}
          <path class="grid" d={[0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${days.length}`).join("")} />
          {(shape === "bars" ? bars : lines)(days, series, heightOf)}
        </svg>
      </div>
      <span class="axis">
        <span>{dayName(first.start)}</span>
        <span>{dayName(last.start)}</span>
      </span>
    </section>
  );
}

function bars<Day>(days: Day[], series: Props<Day>["series"], heightOf: (value: number) => number) {
  return days.flatMap((day, at) => {
    let y = HEIGHT;
    return series.map(({ tone, value }) => {
      const height = heightOf(value(day) ?? 0);
      y -= height;
      return <rect key={`${at} ${tone}`} class={`bar ${tone}`} x={at + 0.15} width="0.7" y={y} height={height} />;
    });
  });
}

function lines<Day>(days: Day[], series: Props<Day>["series"], heightOf: (value: number) => number) {
  return series.map(({ tone, value }) => {
    const points = days.map(value).map((found, at) => found !== undefined && `${at + 0.5} ${HEIGHT - heightOf(found)}`);
    const draw = (part: (point: string, at: number) => string) =>
      points.map((point, at) => (point ? part(point, at) : "")).join("");
    return (
      <g key={tone} class={tone}>
        <path class="trace" d={draw((point, at) => `${points[at - 1] ? "L" : "M"}${point}`)} />
        <path class="trace dots" d={draw((point) => `M${point}h0`)} />
      </g>
    );
  });
}
