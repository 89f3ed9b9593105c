// Which part of the image is in view: zoom by wheel, pinch or button, and drag to move.

import { $ } from "./dom.js";

const stage = $("#stage"), listeners = [], pointers = new Map();
const CLOSEST = 48; // CSS pixels a camera pixel
let zoom = 1, centre = null, dragged = 0;

/** An image's point (x, y) is at (left + x × scale, top + y × scale) in the box. */
export const view = { shape: null, width: 0, height: 0, scale: 1, left: 0, top: 0, onpick: null };
export const onMove = (listener) => listeners.push(listener);

export function setShape(shape) {
  if (String(shape) === String(view.shape)) return;
  [view.shape, zoom, centre] = [shape, 1, null];
  if (shape) $("#viewer").style.setProperty("--aspect", shape[1] / shape[0]);
  settle();
}

export function bringIntoView(x, y) {
  const across = view.left + x * view.scale, down = view.top + y * view.scale;
  if (across < 0 || across > view.width || down < 0 || down > view.height) centre = [x, y];
  settle();
}

/** The region and the binning that fill the box, and no more. */
export function wanted() {
  const { shape, scale, left, top, width, height } = view;
  if (!shape) return {};
  const x = Math.max(0, Math.floor(-left / scale)), y = Math.max(0, Math.floor(-top / scale));
  const binning = Math.min(64, Math.max(1, Math.floor(1 / (scale * devicePixelRatio))));
  return { x, y, width: Math.ceil(width / scale) + 1, height: Math.ceil(height / scale) + 1, binning };
}

function settle() {
  [view.width, view.height] = [stage.clientWidth, stage.clientHeight];
  if (view.shape && view.width && view.height) {
    const [rows, columns] = view.shape, fit = Math.min(view.width / columns, view.height / rows);
    zoom = Math.max(1, Math.min(zoom, CLOSEST / fit));
    view.scale = fit * zoom;
    centre = [[columns, view.width], [rows, view.height]].map(([size, box], axis) => {
      const half = Math.min(box / view.scale, size) / 2;
      return Math.min(Math.max(centre?.[axis] ?? size / 2, half), size - half);
    });
    view.left = view.width / 2 - centre[0] * view.scale;
    view.top = view.height / 2 - centre[1] * view.scale;
  }
  stage.classList.toggle("zoomed", zoom > 1);
  listeners.forEach((listener) => listener());
}

function zoomBy(factor, x = view.width / 2, y = view.height / 2) {
  if (!centre) return;
  factor = Math.min(factor, CLOSEST / view.scale);
  const shift = (1 - 1 / factor) / view.scale;
  centre = [centre[0] + (x - view.width / 2) * shift, centre[1] + (y - view.height / 2) * shift];
  zoom *= factor;
  settle();
}

function place({ clientX, clientY }) {
  const { left, top } = stage.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

stage.onpointerdown = (event) => {
  stage.setPointerCapture(event.pointerId);
  if (!pointers.size) dragged = 0;
  pointers.set(event.pointerId, place(event));
};
stage.onpointermove = (event) => {
  const before = pointers.get(event.pointerId), now = place(event);
  if (!before || !centre) return;
  const other = [...pointers.values()].find((point) => point !== before);
  const apart = (one, two) => Math.hypot(one[0] - two[0], one[1] - two[1]);
  pointers.set(event.pointerId, now);
  dragged += apart(now, before);
  if (other) return zoomBy(apart(now, other) / (apart(before, other) || 1), ...other);
  centre = centre.map((at, axis) => at - (now[axis] - before[axis]) / view.scale);
  settle();
};
stage.onpointerup = (event) => {
  if (pointers.delete(event.pointerId) && dragged < 6) view.onpick(...place(event));
};
stage.onpointercancel = (event) => pointers.delete(event.pointerId);
stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoomBy(Math.exp(-Math.max(-120, Math.min(120, event.deltaY)) / 400), ...place(event));
}, { passive: false });
$("#zoom-in").onclick = () => zoomBy(2);
$("#zoom-out").onclick = () => zoomBy(0.5);
$("#zoom-fit").onclick = () => zoomBy(1 / zoom);
$("#large").onclick = ({ target }) => (target.ariaPressed = target.ariaPressed !== "true");
new ResizeObserver(settle).observe(stage);
