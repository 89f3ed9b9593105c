// The event log, newest first: the rig's own, or that of a past run.

import { $, el, fill } from "./dom.js";
import { onFindings } from "./findings.js";
import { clock, duration } from "./format.js";
import { link, on } from "./link.js";

const KEPT = 300, list = $("#log"), items = new Map();
let showing;

const item = (stamp, [, , source, text, who, tone]) =>
  el(`li.${tone || "plain"}`, el("time", stamp), el("span", el("b", source), " ", text, el("small", who && ` by ${who}`)));

function drop(topic) {
  items.get(topic)?.remove();
  items.delete(topic);
}

on("hello", () => [...items.keys()].forEach(drop));

on("state", ({ log }) => {
  for (const line of log ?? []) {
    const topic = line.at(-1);
    drop(topic);
    items.set(topic, item(clock(line[1] + link.state.epoch), line));
    if (showing === "live") list.prepend(items.get(topic));
    if (items.size > KEPT) drop(items.keys().next().value);
  }
});

onFindings(({ live, about }) => {
  if (showing === (showing = live ? "live" : about)) return;
  fill(list, (live ? [...items.values()] : (about?.log ?? []).map((line) => item(duration(line[1]), line))).reverse());
  $("#events").hidden = !live && !list.children.length;
});
