// The count over time, with spoiled intervals shaded, and the histogram of contrasts.

import { $, write } from "./dom.js";
import { findings, onFindings } from "./findings.js";
import { duration, number } from "./format.js";
import { link } from "./link.js";
import { WHOLE, ink, paths, plot, shade } from "./plot.js";

const POINTS = 2000, BINS = 32;
const SECONDS = [0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400];
const fromZero = { range: (_, __, most) => [0, Math.max(4, Math.ceil((most ?? 0) * 1.08))] };
const timed = () => findings.facts?.times?.[1] != null;
let spoiled = [], length = 0, binned;

const drawCount = plot($("#counts .plot"), {
  series: [{ stroke: ink("accent"), fill: ink("accent", "1c"), paths: paths.stepped({ align: 1 }) }],
  x: {
    incrs: () => (timed() ? SECONDS : WHOLE),
    values: (_, ticks) => ticks.map((at) => (!timed() ? number(at) : length > 120 ? duration(at) : `${number(at)} s`)),
  },
  y: { incrs: WHOLE },
  scales: { y: fromZero },
  under: (chart) => spoiled.forEach(([from, to, cause]) => shade(chart, from, to, "warn", cause)),
});

const drawContrasts = plot($("#contrasts .plot"), {
  series: [{ fill: ink("accent", "c0"), width: 0, paths: paths.bars({ size: [0.86, 60], align: 1 }) }],
  x: { grid: { show: false } },
  y: { incrs: WHOLE },
  scales: { y: fromZero },
});

onFindings(({ facts, confirmed, intervals, live }) => {
  const [start, end] = (timed() ? facts.times : facts?.frames) ?? [0, 0];
  const origin = timed() ? start : 0;
  const xs = [start - origin], ys = [0], stride = Math.ceil(confirmed.length / POINTS);
  for (let index = stride - 1; stride && index < confirmed.length; index += stride) {
    const { time_s, frame } = confirmed[index];
    xs.push(Math.max(xs.at(-1), (timed() ? (time_s ?? start) : frame) - origin));
    ys.push(index + 1);
  }
  length = (end - start) * (facts?.progress ?? 1);
  spoiled = intervals.map(([first, last, cause, from, to]) =>
    timed() ? [(from ?? start) - origin, to - origin, cause] : [first, last, cause]);
  const since = link.state?.spoiled_since; // an interval is reported only once it is over
  if (live && timed() && facts.tally.spoiled_by && since != null)
    spoiled.push([since - origin, end - origin, facts.tally.spoiled_by]);
  write($("#spoiled-key"), spoiled.length ? "spoiled" : "");
  drawCount(facts?.frames && facts.tally.frames ? [[...xs, Math.max(xs.at(-1), xs[0] + length)], [...ys, confirmed.length]] : [[], []]);
  if (binned !== confirmed) drawContrasts(histogram((binned = confirmed).map(({ contrast }) => 100 * contrast)));
});

/** The outermost bins also take the rare landing that would squeeze all others into one. */
function histogram(values) {
  if (!values.length) return [[], []];
  const sorted = Float64Array.from(values).sort(), spare = Math.floor(sorted.length / 200);
  const low = Math.min(0, sorted[spare]), high = Math.max(0, sorted.at(-1 - spare));
  const rough = (high - low || 1) / BINS, decade = 10 ** Math.floor(Math.log10(rough));
  const width = decade * [1, 2, 2.5, 5, 10].find((step) => step * decade >= rough);
  const first = Math.floor(low / width), bins = Math.floor(high / width) - first + 1;
  const counts = Array(bins + 1).fill(0);
  for (const value of sorted) counts[Math.min(Math.max(Math.floor(value / width) - first, 0), bins - 1)]++;
  return [counts.map((_, index) => (first + index) * width), counts];
}
