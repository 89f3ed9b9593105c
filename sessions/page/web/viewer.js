// The image: asks for one picture after another, live or from a recording, and draws it.

import { request } from "./api.js";
import { $, button, el, show, sleep, write } from "./dom.js";
import { findings, follow, onFindings, source } from "./findings.js";
import { number } from "./format.js";
import { levels, setLevels, showLevels } from "./levels.js";
import { link, on } from "./link.js";
import { player } from "./player.js";
import { onMove, setShape, view, wanted } from "./viewport.js";

const image = $("#image"), screen = image.getContext("bitmaprenderer", { alpha: false });
const NAMES = { raw: "Raw", ratio: "Ratio" };
let picture = null, dirty = true, arrivals = [], problem = "", era = 0, preferred;

/** What is looked at. `frame` is that of the picture in view; `made` that it is a device's own. */
export const viewer = { camera: null, view: null, frame: null, made: false, open: false };

export function openViewer(open) {
  viewer.open = open;
  forget();
}

function forget() {
  [picture, viewer.frame, problem, arrivals, dirty] = [null, null, "", [], true];
  era++;
  place();
}

async function run() {
  for (let after = null, decoding = null; ; ) {
    const { live, facts } = findings, mine = era;
    const ready = live ? viewer.camera : facts?.recorded && (dirty || player.playing);
    if (!viewer.open || document.hidden || link.status !== "live" || !ready) {
      await sleep(30);
      continue;
    }
    const query = { view: viewer.view, ...wanted(), low: levels.low, high: levels.high };
    const which = live ? { camera: viewer.camera, after: dirty ? null : after } : { ...source(), frame: player.frame() };
    dirty = false;
    try {
      const response = await request("picture", { ...query, ...which }, { patience: live ? 5000 : 60_000 });
      if (response.status !== 200) continue;
      const facts = JSON.parse(response.headers.get("stretto-picture"));
      after = facts.frame;
      await decoding; // the next picture is asked for while this one is decoded, but no more
      decoding = receive(response, facts, mine).catch(() => (dirty = true));
      if (!live) await new Promise(requestAnimationFrame);
    } catch (error) {
      if (mine === era) problem = error.message;
      dirty = true;
      await sleep(1000);
    }
  }
}

async function receive(response, facts, mine) {
  const bitmap = await createImageBitmap(await response.blob());
  if (mine !== era) return bitmap.close();
  screen.transferFromImageBitmap(bitmap);
  [picture, viewer.frame, problem] = [facts, facts.frame, ""];
  arrivals = [...arrivals.slice(-30), performance.now()];
  setShape(facts.shape);
  showLevels(facts, viewer.view === "ratio" ? " %" : "");
  place();
  dispatchEvent(new CustomEvent("picture", { detail: facts }));
}

/** The picture keeps its own pixels, and the browser scales it. */
function place() {
  image.hidden = !picture;
  if (picture) {
    const { scale, left, top } = view, [x, y, across, down] = picture.region;
    const box = { left: left + x * scale, top: top + y * scale, width: across * scale, height: down * scale };
    for (const [side, pixels] of Object.entries(box)) image.style[side] = `${pixels}px`;
    image.style.imageRendering = scale < 3 ? "auto" : "pixelated";
  }
  if (!findings.live) describe();
}

/** Says what the picture is, and above all when it is not the camera's present one. */
function describe() {
  const { live, facts, about } = findings, now = performance.now();
  const recent = arrivals.filter((at) => now - at < 2000), state = link.state?.values?.[`${viewer.camera}.state`];
  const rate = link.state?.values?.[`${viewer.camera}.frame_rate`] || 1;
  const late = now - (arrivals.at(-1) ?? -Infinity) > 1000 + 2000 / rate;
  let absence = problem;
  if (live && !viewer.camera) absence = "This rig has no camera.";
  else if (viewer.made) absence ||= picture ? "" : "There is none yet.";
  else if (live && state !== "acquiring") absence = `The camera is ${state === "fault" ? "at fault" : state}.${picture ? " This is its last frame." : ""}`;
  else if (live && late) absence ||= picture ? "No new frames are coming." : "Waiting for a frame…";
  else if (!live && about && !about.countings.length) absence = "This run counted nothing.";
  else if (!live && facts?.recorded === 0) absence = "No frames were recorded.";
  if (link.status !== "live") absence = live ? "Not live" : "";
  $("#absence").hidden = !absence;
  write($("#absence"), absence);
  $("#stage").classList.toggle("still", Boolean(absence));
  const speed = live && !absence && recent.length > 1 && ((recent.length - 1) * 1000) / (recent.at(-1) - recent[0]);
  const time = !live && picture?.time != null && facts?.times && `${(picture.time - facts.times[0]).toFixed(2)} s`;
  const parts = picture ? [`${viewer.made ? "Image" : "Frame"} ${number(picture.frame)}`, time, speed && `${Math.round(speed)} shown/s`] : [];
  write($("#caption"), parts.filter(Boolean).join(" · "));
}

function offer() {
  const { live, about, counting, run } = findings, cameras = link.hello?.cameras ?? {};
  const names = live ? Object.keys(cameras) : (about?.countings ?? []);
  if (live && !cameras[viewer.camera]) viewer.camera = names[0];
  const select = $("#camera"), chosen = live ? viewer.camera : counting;
  select.hidden = names.length < 2;
  show(select, [names, chosen], () =>
    names.map((name) => el("option", { selected: name === chosen }, live ? name : `Counting ${name}`)));
  select.onchange = () => {
    if (live) viewer.camera = names[select.selectedIndex];
    else follow(run, false, names[select.selectedIndex]);
    forget();
    offer();
  };
  const { views: outputs = [], made = [] } = (live && cameras[viewer.camera]) || {};
  const views = ["raw", "ratio", ...outputs, ...made];
  const usual = made[0] ?? (findings.facts?.problem ? "raw" : "ratio");
  const fitting = views.includes(preferred) ? preferred : usual;
  if (viewer.view !== fitting) {
    viewer.view = fitting;
    setLevels();
    forget();
  }
  viewer.made = made.includes(viewer.view);
  document.body.classList.toggle("no-landings", viewer.made);
  show($("#views"), [views, viewer.view], () => views.map((name) =>
    Object.assign(button(NAMES[name] ?? name, () => choose(name)), { ariaPressed: name === viewer.view })));
  if (!picture) setShape(live ? cameras[viewer.camera]?.shape : findings.facts?.shape);
  describe();
}

function choose(name) {
  preferred = name;
  offer();
}

levels.onchange = player.onchange = () => (dirty = true);
onMove(() => {
  dirty = true;
  place();
});
onFindings(offer);
on("hello", forget);
on("state", describe);
on("status", describe);
run();
