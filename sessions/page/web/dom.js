// Builds elements. Text only ever becomes a text node.

export const $ = (selector) => document.querySelector(selector);

/** `el("button.quiet", { onclick }, "Text")`. Children that are null or false are left out. */
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(9).filter((child) => child != null && child !== false));
  return node;
}

/** Rebuilds only when `data` has changed, so that a click or a selection survives. */
export function show(node, data, build) {
  const key = JSON.stringify(data);
  if (node.shown !== key) fill(node, build(data));
  node.shown = key;
}

export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export const button = (text, onclick, classes = "") =>
  el(`button${classes}`, { type: "button", onclick }, text);

export const badge = (text, tone) => el(`span.pill.${tone ?? "plain"}`, text);

export const facts = (pairs) => pairs.map(([name, value]) => value && [el("dt", name), el("dd", value)]);

export const table = (heads, rows) =>
  el("table", el("thead", el("tr", heads.map((head) => el("th", head)))), el("tbody", rows));

export const row = (...cells) => el("tr", cells.map((cell) => el("td", cell)));

let fading;
export function complain(error) {
  const toast = $("#toast");
  toast.textContent = error.message;
  toast.hidden = false;
  toast.onclick = () => (toast.hidden = true);
  clearTimeout(fading);
  fading = setTimeout(toast.onclick, 10_000);
}

/** Opens a form. It closes once `submit`, given its fields, has succeeded without saying "stay". */
export function ask(title, body, verb, submit) {
  const dialog = $("#dialog"), problem = el("p.bad", { role: "alert" });
  const buttons = el("footer", button("Close", () => dialog.close()), el("button.primary", verb));
  const form = el("form", el("h1", title), body, problem, buttons);
  form.onsubmit = async (event) => {
    event.preventDefault();
    problem.textContent = "";
    try {
      if ((await submit(Object.fromEntries(new FormData(form)))) !== "stay") dialog.close();
    } catch (error) {
      problem.textContent = error.message;
    }
  };
  fill(dialog, form).showModal();
}

/** Gives a canvas its size in the screen's pixels, and returns a context that works in CSS pixels. */
export function surface(canvas, width, height, options) {
  const [across, down] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) [canvas.width, canvas.height] = [across, down];
  const context = canvas.getContext("2d", options);
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  return context;
}

export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
