// A card for each device, built from its description: values, a trend, settings and commands.

import { $, ask, badge, button, complain, el, fill, show, write } from "./dom.js";
import { capital, number, toneOf, unit, words } from "./format.js";
import { call, on } from "./link.js";
import { ink, plot } from "./plot.js";

const KEPT = 600; // seconds of trend
const FIRST = ["laser", "pump", "temperature controller", "camera", "counter"];
// What is on a card's face. The rest, and all of an unknown family beyond two, is under "More".
const FACES = {
  laser: ["power", "on", "off"],
  pump: ["rate", "start", "stop"],
  "temperature controller": ["temperature", "setpoint"],
  camera: ["exposure", "start", "stop"],
  counter: ["rate", "start", "stop"],
  "exposure loop": ["level", "tune", "stop"],
  stage: ["position", "home", "stop"],
  valve: ["port", "select"],
};
let updates = [], trends = {}, built = "";

on("hello", ({ devices, trends: past }) => {
  trends = past;
  if (!devices || built === (built = JSON.stringify(devices))) return;
  const rank = ([, { family }]) => (FIRST.indexOf(family) + 1 || 9) + (family === "bench");
  updates = [];
  fill($("#cards"), Object.entries(devices).sort((a, b) => rank(a) - rank(b)).map((entry) => card(...entry)));
});

on("state", (state) => state.values && updates.forEach((update) => update(state)));

function card(name, { family, members }) {
  const all = Object.keys(members), isCommand = (member) => members[member].kind === "command";
  const values = all.filter((member) => !isCommand(member)), commands = all.filter(isCommand);
  const face = (FACES[family] ?? [...values.slice(0, 2), ...commands.slice(0, 2)]).filter((member) => members[member]);
  const rest = all.filter((member) => !face.includes(member));
  const build = (list, trend) => [
    list.filter((member) => !isCommand(member)).map((member, index) =>
      parameter(`${name}.${member}`, member, members[member], trend && !index)),
    list.some(isCommand) && el("div.buttons.acts", list.filter(isCommand).map((member) => command(`${name}.${member}`, member, members[member]))),
  ];
  const state = el("span"), fault = el("p.bad"), more = el("div.more", { hidden: true }, build(rest));
  const toggle = button("···", () => (toggle.ariaExpanded = !(more.hidden = !more.hidden)), ".quiet");
  Object.assign(toggle, { ariaLabel: `More of ${name}`, hidden: !rest.length });
  updates.push(({ values, faults }) => {
    show(state, values[`${name}.state`], (now) => badge(now, toneOf(now)));
    write(fault, faults[name] ?? "");
  });
  const node = el("section.panel.card", el("h2", el("span", name), state, toggle), fault, build(face, true), more);
  node.dataset.device = name;
  return node;
}

function parameter(source, label, member, leading) {
  const output = member.kind === "setting" ? setting(source, label, member) : el("output");
  const line = el(leading ? "label.value.leading" : "label.value", el("span", words(label)), output, el("small", unit(member.unit)));
  updates.push(({ values, stale }) => {
    const text = number(values[source], 5);
    if (member.kind === "setting") output.placeholder = text;
    else write(output, typeof values[source] === "number" ? number(values[source]) : text);
    line.classList.toggle("stale", stale.includes(source));
    line.title = stale.includes(source) ? "Not a present reading" : "";
  });
  return [line, leading && member.unit != null && trend(source)];
}

/** The field shows the rig's value until something is typed, and sends only on Enter. */
function setting(source, label, { unit: name, limits }) {
  const range = limits?.every((limit) => limit != null) ? `${number(limits[0])} to ${number(limits[1])} ${unit(name)}. ` : "";
  const input = el("input", { ariaLabel: source, title: `${range}Enter sets it.`, enterKeyHint: "send", autocomplete: "off" });
  input.onblur = () => (input.value = "");
  input.onkeydown = ({ key }) => {
    const typed = input.value.trim();
    if (key === "Enter" && typed) call(source, "set", [isNaN(typed) ? typed : `${typed} ${name ?? ""}`.trim()]).catch(complain);
    if (key === "Enter" || key === "Escape") input.blur();
  };
  updates.push(() => (input.readOnly = document.body.classList.contains("watching")));
  return input;
}

function command(source, label, { arguments: taken, help, stops }) {
  const title = capital(words(label)), needed = taken.some(({ required }) => required);
  const send = (fields) => {
    const given = taken.filter(({ name }) => fields[name]?.trim());
    const values = given.map(({ name, text }) => [name, text ? fields[name] : parse(fields[name])]);
    call(source, "command", [], Object.fromEntries(values)).catch(complain); // it may take hours
  };
  const field = ({ name, required, usual, choices }) =>
    el("label", words(name), choices.length
      ? el("select", { name }, choices.map((choice) => el("option", choice)))
      : el("input", { name, required, placeholder: usual }));
  const onclick = () => (needed ? ask(source, [el("p", help), taken.map(field)], title, send) : send({}));
  return Object.assign(button(needed ? `${title}…` : title, onclick, stops ? ".stops" : ""), { title: help });
}

const parse = (text) => (/^(true|false)$/i.test(text) ? /t/i.test(text) : isNaN(text) ? text : Number(text));

function trend(source) {
  const box = el("div.trend");
  // A steady value gets a range of 2 %, or its last digit would look like a storm.
  const range = (_, low, high) => {
    const spare = Math.max(0.01 * Math.abs(high) - (high - low) / 2, (high - low) / 20) || 1;
    return [low - spare, high + spare * (high || low ? 1 : 20)]; // and nothing lies low
  };
  const draw = plot(box, { bare: true, series: [{ stroke: ink("accent"), fill: ink("accent", "14"), fillTo: (chart) => chart.scales.y.min }], scales: { y: { range } } });
  let drawn = -Infinity;
  updates.push(({ time, values, stale, unapplied }) => {
    if (Math.abs(time - drawn) < 1) return;
    const points = (trends[source] ??= []);
    points.push([(drawn = time), stale.includes(source) ? null : unapplied.includes(source) ? 0 : values[source]]);
    while (points[0][0] < time - KEPT) points.shift();
    draw([points.map(([at]) => at), points.map(([, value]) => value)]);
  });
  return box;
}
