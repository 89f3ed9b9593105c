// What is always in view: the connection, who has control, trips, questions and the stop.

import { $, ask, button, complain, el, show, write } from "./dom.js";
import { capital, clock } from "./format.js";
import { call, link, on, order } from "./link.js";
import { share } from "./share.js";

const controls = () => link.hello?.role === "control";

on("status", (status) => {
  document.body.dataset.link = status;
  const rig = link.hello?.devices;
  const names = { live: rig ? "Live" : "Connected", lost: "Not live", refused: "No access" };
  write($("#link"), names[status]);
  $("#link").className = `pill ${status === "live" ? "good" : "bad"}`;
  $("#outage").hidden = status !== "lost";
  const since = link.heard ? ` Nothing here is newer than ${clock(link.heard)}.` : "";
  const stop = rig && !link.reason ? " In an emergency, stop the rig by hand." : "";
  write($("#outage"), `${link.reason || "Connection lost."}${since}${stop} Trying again…`);
  for (const part of document.querySelectorAll("#cards, #protocol, #queue")) part.inert = status !== "live";
});

on("hello", ({ devices, role }) => {
  document.body.classList.toggle("no-rig", !devices);
  document.body.classList.toggle("watching", role !== "control");
  $("#stop").disabled = !controls();
  $("#stop").title = controls() ? "Makes every device safe" : "This link only watches";
});

on("state", ({ values, questions }) => {
  if (!values) return;
  const holder = values["access.holder"], mine = holder === link.hello.name;
  const who = mine ? "You have control" : holder ? `${holder} has control` : "Nobody has control";
  write($("#holder"), controls() ? who : `Watching · ${who}`);
  write($("#lease"), mine ? "Release" : holder ? "Take over" : "Take control");
  $("#lease").onclick = () => (mine ? release() : holder ? takeOver(holder) : order("access.take"));

  const trips = Object.entries(values["safety.trips"]);
  $("#trips").hidden = !trips.length;
  show($("#trips"), trips, () => [
    el("span", trips.map(([name, cause]) => `${capital(name)}: ${cause}. `), "Reset to go on."),
    button("Reset", () => order("safety.reset"), ".acts"),
  ]);
  show($("#questions"), questions, () => questions.map(question));
});

function question({ number, text }) {
  const input = el("input", { ariaLabel: "Answer" });
  const onsubmit = (event) => {
    event.preventDefault();
    order("access.answer", number, input.value);
  };
  return el("form.banner.asking", { onsubmit }, el("span", text), input, el("button", "Answer"));
}

const release = () =>
  ask("Release control?", el("p", "What you have started is made safe."), "Release", () => call("access.release"));

const takeOver = (holder) =>
  ask(`Take control from ${holder}?`, el("p", "What they have started is stopped and made safe."),
    "Take over", () => call("access.take", "command", [true]));

$("#share").onclick = share;
$("#stop").onclick = () =>
  call("safety.emergency_stop", "command", [`pressed by ${link.hello?.name}`]).catch((error) =>
    // It ends a protocol's session, and then the banner tells of that.
    (error.sent && link.reason) || complain(new Error(`${error.message} Stop the rig by hand.`)));
addEventListener("beforeunload", (event) => {
  // Leaving makes safe what this page has started, which a slip of the hand should not do.
  if (link.state?.values?.["access.holder"] === link.hello?.name && link.state) event.preventDefault();
});
