// The image's histogram, with a handle each for black and white.

import { $, surface, write } from "./dom.js";
import { number } from "./format.js";
import { colour } from "./theme.js";

const low = $("#low"), high = $("#high"), auto = $("#auto");
let latest, drawn = 0, waiting;

/** `low` and `high` are null while the contrast follows the image. */
export const levels = { low: null, high: null, onchange: null };

export function setLevels(black = null, white = null) {
  Object.assign(levels, { low: black, high: white });
  auto.ariaPressed = black == null;
  levels.onchange();
}

/** Five times a second is enough for the eye, and leaves the time to the image. */
export function showLevels(facts, unit) {
  latest = { ...facts, unit };
  waiting ??= setTimeout(draw, drawn + 200 - performance.now());
}

function draw() {
  [waiting, drawn] = [null, performance.now()];
  if (!latest) return;
  const { histogram, span, limits, unit } = latest, canvas = $("#histogram");
  for (const input of [low, high]) [input.min, input.max] = span;
  if (levels.low == null) [low.value, high.value] = limits;
  write($("#black"), number(limits[0], 3) + unit);
  write($("#white"), number(limits[1], 3) + unit);
  const { clientWidth: width, clientHeight: height } = canvas, context = surface(canvas, width, height);
  const step = width / histogram.length, most = Math.log1p(Math.max(...histogram));
  histogram.forEach((count, index) => {
    const value = span[0] + ((index + 0.5) / histogram.length) * (span[1] - span[0]);
    context.fillStyle = colour(value < limits[0] || value > limits[1] ? "edge" : "faint");
    context.fillRect(index * step, height, step * 0.8, (-height * Math.log1p(count)) / most);
  });
}

low.oninput = high.oninput = () => {
  const [black, white] = [low.valueAsNumber, high.valueAsNumber].sort((a, b) => a - b);
  if (black < white) setLevels(black, white);
};
auto.onclick = () => (levels.low == null && latest ? setLevels(...latest.limits) : setLevels());
addEventListener("theme", draw);
