// How far the protocol has got, and the queue of those that wait.

import { $, ask, badge, button, complain, el, fill, show, write } from "./dom.js";
import { duration, toneOf, words } from "./format.js";
import { call, on, order } from "./link.js";

const head = el("h2"), step = el("p.step"), bar = el("progress"), times = el("p.times");
fill($("#protocol"), head, step, bar, times);

on("state", ({ values }) => {
  if (!values) return;
  const { steps, done, item, items, step_left, loop_left, paused } = values["protocol.progress"];
  const running = values["queue.entries"]?.find(({ state }) => state === "running");
  const busy = running || steps.length || values["access.holder"];
  show(head, [Boolean(paused), running, Boolean(busy)], () => [
    el("span", running?.protocol ?? "Protocol"),
    paused && badge("paused", "warn"),
    el("span.buttons.acts",
      paused ? button("Resume", () => order("protocol.resume")) : Boolean(busy) && button("Pause", () => order("protocol.pause")),
      running && button("Abort", () => abort(running), ".stops")),
  ]);
  write(step, paused ? `Paused: ${paused}` : steps.join(" › ") || "No step is under way");
  step.classList.toggle("idle", !paused && !steps.length);
  Object.assign(bar, { hidden: !items, max: items || 1, value: items ? item - 0.5 : 0 });
  write(times, [
    items ? `${item} of ${items}` : done > 0 && `${done} ${done > 1 ? "steps" : "step"} done`,
    step_left != null && `${duration(step_left)} left`,
    loop_left != null && `${duration(loop_left)} left in all`,
  ].filter(Boolean).join(" · "));

  $("#queue").hidden = !values["queue.entries"];
  if (values["queue.entries"]) show($("#queue"), ["state", "reason", "entries", "more"].map((name) => values[`queue.${name}`]), queue);
});

const abort = ({ protocol, number }) =>
  ask(`Abort ${protocol}?`, el("p", "The rig is made safe, and the queue is held."), "Abort", () => call("queue.abort", "command", [number]));

function queue([state, reason, entries, more]) {
  return [
    el("h2", el("span", "Queue"), badge(state, toneOf(state)), el("span.buttons.acts",
      state === "held" ? button("Start", () => order("queue.start"), ".primary") : button("Hold", () => order("queue.hold")),
      button("Add…", () => call("queue.protocols").then(add).catch(complain)))),
    reason && el("p.times", reason),
    el("ul.rows", entries.map(entry)),
    more > 0 && el("p.times", `${more} more are waiting.`),
  ];
}

function entry({ number, protocol, details, state, run, message }) {
  const name = run ? el("a", { href: `#run=${encodeURIComponent(run)}` }, protocol) : protocol;
  return el("li", { title: message },
    el("span", name, " ", el("small", details)),
    badge(state, toneOf(state)),
    state === "waiting" && Object.assign(button("×", () => order("queue.remove", number), ".quiet.acts"), { ariaLabel: `Remove ${protocol}` }),
    run && ["failed", "interrupted", "crashed"].includes(state) && button("Retry", () => order("queue.retry", number), ".acts"));
}

async function add(protocols) {
  if (!protocols.length) throw new Error("No protocols are installed on the server.");
  const sheets = await call("queue.sheets"), fields = el("div");
  const select = el("select", protocols.map(({ name }) => el("option", name)));
  const field = ({ name, type, required, default: usual, choices, help }) => {
    const options = type === "bool" ? ["true", "false"] : type === "path" ? sheets : choices;
    const input = options?.length
      ? el("select", { name, required }, el("option", { value: "" }, usual ?? ""), options.map((option) => el("option", String(option))))
      : el("input", { name, required, placeholder: usual ?? "" });
    return el("label", words(name), input, el("small", help));
  };
  select.onchange = () => {
    const { help, problem, arguments: taken } = protocols[select.selectedIndex];
    fill(fields, el(problem ? "p.bad" : "p", problem || help), taken.map(field));
  };
  select.onchange();
  ask("Add to the queue", [el("label", "Protocol", select), fields], "Add", (given) =>
    call("queue.add", "command", [protocols[select.selectedIndex].name], Object.fromEntries(Object.entries(given).filter(([, text]) => text))));
}
