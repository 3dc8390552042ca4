// One microphone, as a scrolling spectrogram and through the heterodyne.

import { subscribe } from "../api.js";
import { multiples, roundStep } from "../cage/room.js";
import { $, element, isPressed, setPressed, setText } from "../dom.js";
import { drawSoon } from "../frames.js";
import { bindKey } from "../keys.js";
import { colours, heatImage, onTheme } from "../theme.js";
import { play, wake } from "./speaker.js";

const SPECTROGRAM = 0; // the first byte of a message; the data begin at the fifth
const MOST_WAITING = 60; // messages that are kept while the browser is too busy to draw
const canvas = $("waterfall");
const context = canvas.getContext("2d", { alpha: false });

let microphones = [];
let isVisible = false;
let subscribed = null;
let unsubscribe = () => {};
let topHz = null;
let waiting = [];

const chosen = () => microphones[$("microphone").selectedIndex];
export const isChosen = (node, channel) => chosen()?.node === node && chosen().channel === channel;

export function begin(array) {
  const before = $("microphone").selectedIndex;
  microphones = array.nodes.flatMap(({ name, channels }) => channels.map((channel) => ({ node: name, channel })));
  $("microphone").replaceChildren(...microphones.map(({ node, channel }) => new Option(`${node} · mic ${channel}`)));
  $("microphone").selectedIndex = microphones[before] ? before : 0;
}

export function setVisible(seen) {
  isVisible = seen;
  tune();
}

export function choose(node, channel) {
  $("microphone").selectedIndex = microphones.findIndex((one) => one.node === node && one.channel === channel);
  tune();
}

export function show({ nodes }) {
  const rateHz = nodes.find(({ name }) => name === chosen()?.node)?.rate_hz;
  if (!rateHz || rateHz / 2 === topHz) return;
  topHz = rateHz / 2;
  const ticks = multiples(topHz / 20, topHz * 0.95, roundStep(topHz / 4));
  $("frequencies").replaceChildren(...ticks.map((hz) => element("span", { style: `bottom: ${(100 * hz) / topHz}%` }, `${hz / 1000} kHz`)));
  Object.assign($("tuning"), { min: 1, max: Math.floor(topHz / 1000) });
  showTuning();
}

function showTuning() {
  setText($("tuning-text"), `${$("tuning").value} kHz`);
  $("tuned").hidden = !isPressed($("listen"));
  $("tuned").style.bottom = `${(1e5 * $("tuning").value) / topHz}%`;
}

function tune() {
  showTuning();
  const listening = isPressed($("listen"));
  const query = chosen() && (isVisible || listening) ? new URLSearchParams(chosen()) : null;
  if (listening) query?.set("heterodyne_hz", 1000 * $("tuning").value);
  if (String(query) === subscribed) return;
  subscribed = String(query);
  unsubscribe();
  unsubscribe = query ? subscribe(`monitor?${query}`, { onMessage }) : () => {};
}

function onMessage(data) {
  if (new Uint8Array(data)[0] !== SPECTROGRAM) return play(new Uint32Array(data, 4, 1)[0], new Int16Array(data, 8));
  if (!isVisible) return;
  waiting = [...waiting.slice(-MOST_WAITING), new Uint8Array(data, 4)];
  drawSoon(scroll);
}

function scroll() {
  for (const levels of waiting.splice(0)) {
    const image = heatImage(levels, canvas.height);
    context.drawImage(canvas, -image.width, 0);
    context.putImageData(image, canvas.width - image.width, 0);
  }
}

function clear() {
  context.fillStyle = colours.heat[0];
  context.fillRect(0, 0, canvas.width, canvas.height);
}

function step(control, by) {
  if (control.matches("select")) control.selectedIndex = (control.selectedIndex + by) % control.length;
  else control.stepUp(by);
  tune();
}

$("microphone").onchange = $("tuning").onchange = tune;
$("tuning").oninput = showTuning;
$("listen").onclick = () => {
  setPressed($("listen"), !isPressed($("listen")));
  wake(isPressed($("listen")));
  tune();
};
bindKey("m", $("live"), () => step($("microphone"), 1));
bindKey("[", $("live"), () => step($("tuning"), -2));
bindKey("]", $("live"), () => step($("tuning"), 2));
onTheme(clear);
new ResizeObserver(([{ contentRect }]) => {
  canvas.width = Math.max(1, Math.round(contentRect.width));
  clear();
}).observe(canvas.parentElement);
