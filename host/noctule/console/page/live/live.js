// The live view: the cage and the readout of the latest call. It passes the status on to the panels.

import { request } from "../api.js";
import { TRAIL_S } from "../cage/flight.js";
import { Stage } from "../cage/stage.js";
import { $, setText } from "../dom.js";
import { clock, describeSource, fixed, plusMinusMm, speed } from "../format.js";
import * as capture from "./capture.js";
import * as equipment from "./equipment.js";
import * as monitor from "./monitor.js";

const READOUT_MS = 240; // digits that change any faster cannot be read
const FOLLOW_S = 0.7; // the readout follows one animal until it has been silent this long
const FADE_MS = 90; // between calls the trails only fade, for which a low frame rate is enough
const IMAGE_S = 8; // how long the sources of an image, and their coordinates, are shown

let calls = [];
let image = null;
let followed = null;
let readoutMs = 0;
let fadeTimer;

const age = ({ seenMs }) => (performance.now() - seenMs) / 1000;

const stage = new Stage($("live-cage"), () => {
  forget();
  clearTimeout(fadeTimer);
  if (calls.length > 0 || image) fadeTimer = setTimeout(() => stage.redraw(), FADE_MS);
  return { calls, age, sources: image?.sources };
});

export function begin(array) {
  stage.setArray(array);
  monitor.begin(array);
}

export const setVisible = monitor.setVisible;
export const onLost = capture.onLost;

export function onMessage(message) {
  if (message.type === "status") {
    capture.show(message);
    equipment.show(message);
    monitor.show(message);
    stage.setTroubled(message.nodes.filter((node) => !node.linked || node.knocked).map((node) => node.name));
    showReadout();
  } else if (message.type === "call") {
    forget();
    calls.push(Object.assign(message, { seenMs: performance.now(), hue: hueFor(message.track) }));
    if (!followed || followed.track == null || followed.track === message.track || age(followed) > FOLLOW_S) followed = message;
    showReadout();
    stage.redraw();
  } else if (message.type === "image") {
    image = Object.assign(message, { seenMs: performance.now() });
    stage.redraw();
  }
}

/** The first colour that no flying animal has, so that a lone bat keeps its colour when its track number changes. */
function hueFor(track) {
  const taken = calls.filter((call) => call.track != null && age(call) < FOLLOW_S).map((call) => call.hue);
  return calls.findLast((call) => call.track === track)?.hue ?? [...Array(taken.length + 1).keys()].find((hue) => !taken.includes(hue));
}

function forget() {
  calls = calls.filter((call) => age(call) < TRAIL_S);
  if (image && age(image) > IMAGE_S) image = null;
}

function showReadout() {
  if (performance.now() - readoutMs < READOUT_MS) return;
  readoutMs = performance.now();
  if (!followed) return setText($("now-note"), "No call yet");
  [..."xyz"].forEach((name, axis) => setText($(`now-${name}`), fixed(followed.position_m[axis], 2)));
  setText($("now-speed"), fixed(speed(followed), 1));
  const towardsNodes = followed.hearings.map((hearing) => hearing.apparent_level_db).filter((level) => level != null);
  const apparent = followed.source_level_db == null && towardsNodes.length > 0;
  setText($("now-level"), fixed(apparent ? Math.max(...towardsNodes) : followed.source_level_db));
  setText($("now-level-name"), apparent ? "Level, at least" : "Level");
  setText($("now-error"), plusMinusMm(followed));
  setText($("now-track"), followed.track == null ? "Uncertainty" : `Uncertainty, track ${followed.track}`);
  const stale = age(followed) > TRAIL_S;
  $("readout").classList.toggle("stale", stale);
  setText($("now-note"), note(stale));
}

function note(stale) {
  if (image) return image.sources.map(describeSource).join("\n") || "No source was found";
  return stale ? `Last call ${clock(age(followed))} ago` : "";
}

$("live-image").onclick = async ({ currentTarget: button }) => {
  button.disabled = true;
  await request("POST", "image").finally(() => (button.disabled = false));
};
