// The socket to the server. It tells "hello", "state" and "status", and reconnects.

import { token } from "./api.js";
import { complain } from "./dom.js";

const SILENCE = 1000; // ms without news after which nothing counts as live
const GIVE_UP = 4000; // and after which the socket is replaced
const RETRY = 1000;
const REFUSED = 4401;

const listeners = {}, calls = new Map();
let socket, asked = 0, numbers = 0, watchdog, replacement;

export const link = { status: "connecting", hello: null, state: null, heard: null, reason: "" };
export const on = (name, listener) => (listeners[name] ??= []).push(listener);
const tell = (name, data) => listeners[name]?.forEach((listener) => listener(data));

export function connect() {
  hangUp();
  socket = new WebSocket(new URL("api/socket", location.href.replace(/^http/, "ws")));
  socket.onopen = () => beat({ token: token() });
  socket.onmessage = ({ data }) => hear(JSON.parse(data));
  socket.onclose = ({ code, reason }) => {
    hangUp();
    link.reason = reason || link.reason;
    if (code === REFUSED) return become("refused");
    become("lost");
    replacement = setTimeout(connect, RETRY);
  };
  replacement = setTimeout(retry, 3 * GIVE_UP);
}

/** Makes a call on the rig, such as `call("laser.power", "set", ["5 mW"])`. */
export function call(name, verb = "command", args = [], kwargs = {}) {
  return new Promise((resolve, reject) => {
    if (socket?.readyState !== WebSocket.OPEN || !link.state)
      return reject(new Error("Nothing was sent: the page has no connection to the rig."));
    const [device, member] = name.split(/\.(?=[^.]*$)/);
    calls.set(++numbers, { resolve, reject });
    const seen = link.state.at;
    socket.send(JSON.stringify({ type: "call", id: numbers, seen, device, member, verb, args, kwargs }));
  });
}

/** A command whose refusal is simply shown. */
export const order = (name, ...args) => call(name, "command", args).catch(complain);

function hear(message) {
  if (message.type === "answer") {
    const { resolve, reject } = calls.get(message.id);
    calls.delete(message.id);
    return message.error ? reject(new Error(message.error)) : resolve(message.value);
  }
  if (message.type === "hello") return tell("hello", (link.hello = message));
  // Each state answers a heartbeat, so one that was held up on its way is known to be old.
  const prompt = performance.now() - asked < SILENCE;
  beat({ type: "beat" });
  clearTimeout(replacement);
  replacement = setTimeout(retry, GIVE_UP);
  if (prompt) {
    clearTimeout(watchdog);
    watchdog = setTimeout(become, SILENCE, "lost");
    Object.assign(link, { heard: Date.now() / 1000, reason: "" });
  }
  link.state = message;
  become(prompt ? "live" : link.status === "connecting" ? "connecting" : "lost");
  tell("state", message);
}

function beat(message) {
  asked = performance.now();
  socket.send(JSON.stringify(message));
}

function retry() {
  become("lost");
  connect();
}

function hangUp() {
  clearTimeout(replacement);
  if (socket) {
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
  }
  for (const { reject } of calls.values())
    reject(Object.assign(new Error("The connection was lost before the rig had answered."), { sent: true }));
  calls.clear();
  link.state = null;
}

function become(status) {
  if (link.status !== status && link.status !== "refused") tell("status", (link.status = status));
}

// A laptop that wakes up has run no timer meanwhile.
document.addEventListener("visibilitychange", () => {
  if (link.status === "live" && Date.now() - link.heard * 1000 > SILENCE) become("lost");
});
