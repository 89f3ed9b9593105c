// uPlot in the page's colours, at the size of its box.

import uPlot from "./vendor/uPlot.esm.js";
import { number } from "./format.js";
import { colour, rem } from "./theme.js";

export const { paths } = uPlot;
export const ink = (name, alpha = "") => () => colour(name) + alpha;
export const WHOLE = [1, 2, 5].flatMap((step) => [0, 1, 2, 3, 4, 5, 6, 7].map((n) => step * 10 ** n)).sort((a, b) => a - b);

function axis(options, size, space) {
  return {
    stroke: ink("faint"),
    font: `${Math.round(0.76 * rem())}px Inter, sans-serif`,
    grid: { stroke: ink("grid"), width: 1 },
    ticks: { show: false },
    values: (_, ticks) => ticks.map((tick) => number(tick, 6)),
    size: size * rem(),
    space: space * rem(),
    ...options,
  };
}

/** Returns a function that takes new data. `x` and `y` add to the axes, `bare` leaves them out. */
export function plot(box, { series, x, y, scales, under, bare }) {
  let chart, data = [[], ...series.map(() => [])];

  function build() {
    chart?.destroy();
    const { clientWidth: width, clientHeight: height } = box;
    chart = width && height ? new uPlot({
      width, height,
      legend: { show: false },
      cursor: { show: false },
      padding: bare ? [2, 0, 2, 0] : [0.5 * rem(), 1.1 * rem(), 0, 0],
      scales: { x: { time: false, ...scales?.x }, y: { ...scales?.y } },
      axes: bare ? [{ show: false }, { show: false }] : [axis(x, 1.7, 5), axis(y, 3.1, 2)],
      series: [{}, ...series.map((line) => ({ points: { show: false }, width: rem() / 8, ...line }))],
      hooks: { drawAxes: under ? [under] : [] },
    }, data, box) : null;
  }

  new ResizeObserver(build).observe(box);
  addEventListener("theme", () => chart?.redraw(false));
  return (fresh) => {
    data = fresh;
    box.classList.toggle("empty", !data[0].length);
    chart?.setData(data);
  };
}

/** Shades from one x to another, at least a pixel wide, with a label where that fits. */
export function shade(chart, from, to, tone, label) {
  const { ctx, bbox } = chart, size = 0.72 * rem() * devicePixelRatio;
  const left = Math.max(chart.valToPos(from, "x", true), bbox.left);
  const width = Math.max(Math.min(chart.valToPos(to, "x", true), bbox.left + bbox.width) - left, 1.5);
  ctx.save();
  ctx.fillStyle = `${colour(tone)}${label == null ? "" : "30"}`;
  ctx.fillRect(left, bbox.top, width, bbox.height);
  Object.assign(ctx, { font: `${size}px Inter`, fillStyle: colour(tone), textAlign: "center", textBaseline: "top" });
  if (label && ctx.measureText(label).width < width) ctx.fillText(label, left + width / 2, bbox.top + size / 3);
  ctx.restore();
}
