// Light or dark, and the style sheet's colours for what is drawn on a canvas.

import { $ } from "./dom.js";

const root = document.documentElement;
const light = matchMedia("(prefers-color-scheme: light)");
let known = {};

export const colour = (name) => (known[name] ??= getComputedStyle(root).getPropertyValue(`--${name}`));
export const rem = () => parseFloat(getComputedStyle(root).fontSize);

function apply() {
  root.dataset.theme = localStorage.theme ?? (light.matches ? "light" : "dark");
  known = {};
  dispatchEvent(new Event("theme"));
}

$("#theme").onclick = () => {
  localStorage.theme = root.dataset.theme === "dark" ? "light" : "dark";
  apply();
};
light.onchange = apply;
apply();
