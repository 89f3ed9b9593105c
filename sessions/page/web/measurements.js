// The table of measurements, and the sizes of the one that is chosen: by default, the latest.

import { $, el, row, show, table, write } from "./dom.js";
import { findings, onFindings } from "./findings.js";
import { duration, number, uncertain } from "./format.js";
import { link } from "./link.js";
import { WHOLE, ink, paths, plot, shade } from "./plot.js";

const listeners = [];
let picked = null, drawn = "";

export const onChoice = (listener) => listeners.push(listener);
export function chosen() {
  const all = findings.about?.measurements ?? [];
  return all.find(({ id }) => `${findings.about.name} ${id}` === picked) ?? all.at(-1);
}

const drawSizes = plot($("#sizes .plot"), {
  series: [{ fill: ink("accent", "c0"), width: 0, paths: paths.bars({ size: [0.86, 60], align: 1 }) }],
  x: { grid: { show: false } },
  y: { incrs: WHOLE },
  scales: { y: { range: (_, __, most) => [0, Math.max(4, Math.ceil((most ?? 0) * 1.08))] } },
  under: (chart) => chosen()?.sizes?.detection_limit_nm && shade(chart, 0, chosen().sizes.detection_limit_nm, "faint", "unseen"),
});

function line(one, calibrated, busy) {
  const { id, label, kind, ended, count, time, rate, error, below, concentration, flags } = one;
  const name = [label, el("small", [kind === "blank" && " · blank", ended === "unfinished" && (busy ? " · so far" : " · unfinished")]),
    flags.length > 0 && el("small.warn", { title: flags.join("\n") }, ` · ${flags[0].split(":")[0]}`)];
  const found = below == null ? uncertain(rate, error) : `< ${number(below, 2)}`;
  const cells = calibrated ? [found, concentration?.short ?? "–"] : [duration(time), found];
  const pick = () => {
    picked = chosen().id === id ? null : `${findings.about.name} ${id}`;
    draw();
  };
  return Object.assign(row(name, number(count), ...cells), { onclick: pick, ariaSelected: id === chosen().id });
}

function draw() {
  const all = findings.about?.measurements ?? [], one = chosen(), sizes = one?.sizes;
  const unit = all.find(({ concentration }) => concentration)?.concentration.unit;
  $("#measurements").hidden = !all.length;
  write($("#measurements h2 small"), `rates ${all.find(({ rate }) => rate != null)?.unit ?? "unknown"}`);
  const busy = findings.live && link.state?.values?.["counter.state"] === "counting";
  show($("#measurements .scroll"), [all, one?.id, busy], () =>
    table(["Label", "Count", ...(unit ? ["Rate", `Conc. (${unit})`] : ["Valid", "Rate"])], all.toReversed().map((each) => line(each, unit, busy && each === all.at(-1)))));

  const remarks = [...(one?.results ?? []).flatMap((text) => text.split("; ")).map((text) => [text, "p"]), ...(one?.flags ?? []).map((text) => [text, "p.warn"])];
  $("#result").hidden = !remarks.length;
  show($("#result"), [one?.label, remarks], () => [el("h2", el("span", one?.label)), remarks.map(([text, tag]) => el(tag, text))]);

  const sized = Boolean(sizes?.counts.length);
  [$("#sizes").hidden, $("#contrasts").hidden] = [!sized, sized];
  if (sized && drawn !== (drawn = JSON.stringify([one.label, sizes]))) {
    const beyond = sizes.smaller + sizes.larger;
    write($("#sizes small"), `${one.label}, in nm${beyond ? `; ${number(beyond)} beyond` : ""}`);
    drawSizes([sizes.edges_nm, [...sizes.counts, 0]]);
  }
  listeners.forEach((listener) => listener());
}

onFindings(draw);
