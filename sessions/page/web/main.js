// Starts the page, and chooses the screen from the address: the rig, #runs or #run=NAME.

import { takeToken, token } from "./api.js";
import { $, complain, write } from "./dom.js";
import { follow, unfollow } from "./findings.js";
import { connect, link, on } from "./link.js";
import { listRuns } from "./runs.js";
import { openViewer } from "./viewer.js";
import "./header.js";
import "./cards.js";
import "./counts.js";
import "./figures.js";
import "./log.js";
import "./marks.js";
import "./protocol.js";

function route() {
  if (!link.hello || link.status === "refused") return;
  const { devices, opens, shelf } = link.hello;
  const run = new URLSearchParams(location.hash.slice(1)).get("run") ?? (location.hash === "#runs" ? null : opens);
  const screen = run == null ? "runs" : devices && !run ? "live" : "past";
  document.body.dataset.screen = screen;
  $("#to-runs").hidden = !shelf;
  openViewer(run != null);
  if (run != null) return follow(run, screen === "live");
  unfollow();
  write($("#title"), "");
  listRuns().catch(complain);
}

on("hello", route);
on("status", (status) => {
  if (status !== "refused") return;
  unfollow();
  write($("#title"), "");
  document.body.dataset.screen = "door";
  write($("#refusal"), token() ? "The token is not known here, or has been revoked." : "");
});
addEventListener("hashchange", () => (takeToken() ? location.reload() : route()));
$("#door form").onsubmit = (event) => {
  event.preventDefault();
  location.hash = `token=${$("#token").value.trim().split("token=").at(-1)}`;
};
takeToken();
connect();
