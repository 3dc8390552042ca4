// Draws what moves: trails, calls with their uncertainty, bearing rays, and the sources of an image.

import { colours, trackColour } from "../theme.js";
import { along, between, disc, dot, fill, stroke } from "./camera.js";

export const TRAIL_S = 3.5;
const RAY_S = 0.5;
const BREAK_S = 0.6; // the trail is broken at a longer silence, because the bat's path during it is unknown
const REGION_95 = Math.sqrt(5.991); // standard deviations that hold 95 % in two dimensions

export const isRejected = (call) => call.flags.includes("rejected");

/**
 * A scene has `calls` in order of time, `age(call)` in seconds, and may have `selected` and `sources`.
 * With `whole`, the calls outside the trail stay faintly visible.
 */
export function drawFlight(context, camera, array, { calls, age, whole, selected, sources = [] }) {
  context.lineJoin = "round";
  const freshness = (call) => (age(call) < 0 ? 0 : Math.max(0, 1 - age(call) / TRAIL_S) ** 1.5);
  const strength = (call) => Math.max(freshness(call), whole ? 0.3 : 0);
  const onFloor = (point) => point.with(2, array.volume.min_m[2]);
  const tracks = Map.groupBy(calls.filter((call) => call.track != null && !isRejected(call)), (call) => call.track);

  for (const members of tracks.values()) {
    for (let index = 1; index < members.length; index++) {
      const [from, to] = [members[index - 1], members[index]];
      if (Math.abs(to.time_s - from.time_s) > BREAK_S) continue;
      const path = curve(from, to);
      if (camera.perspective > 0.5) stroke(context, camera, path.map(onFloor), trackColour(to), 0.2 * strength(to), 1.5);
      stroke(context, camera, path, trackColour(to), 0.85 * strength(to), 1.2 + 1.6 * freshness(to));
    }
  }
  for (const call of calls) {
    const at = camera.project(call.position_m);
    if (isRejected(call)) drawCross(context, at, colours.fault);
    else {
      if (freshness(call) > 0) drawRegion(context, camera, call, trackColour(call), freshness(call));
      disc(context, at, 2.2, trackColour(call), Math.min(1, 1.6 * strength(call)));
    }
  }

  const sounded = calls.filter((call) => freshness(call) > 0 && !isRejected(call));
  for (const call of new Map(sounded.map((latest) => [latest.track, latest])).values()) {
    const [at, colour] = [camera.project(call.position_m), trackColour(call)];
    const isAlone = !(tracks.get(call.track)?.length > 1);
    if (isAlone && age(call) > RAY_S) continue;
    if (call !== selected) drawRays(context, camera, array, call, colour, 1 - age(call) / RAY_S);
    stroke(context, camera, [call.position_m, onFloor(call.position_m)], colour, 0.3 * freshness(call));
    disc(context, camera.project(onFloor(call.position_m)), 2.5, colour, 0.45 * freshness(call));
    drawGlow(context, at, colour, freshness(call));
    disc(context, at, 4, colours.text, freshness(call));
  }
  if (selected) {
    const at = camera.project(selected.position_m);
    drawRays(context, camera, array, selected, trackColour(selected), 1);
    context.beginPath();
    context.arc(at[0], at[1], 11, 0, 2 * Math.PI);
    Object.assign(context, { strokeStyle: colours.text, globalAlpha: 1, lineWidth: 1.5 }).stroke();
  }
  for (const source of sources) drawSource(context, camera, source);
}

/** A cubic Hermite curve from one call to the next, which matches the velocity at both. */
function curve(from, to) {
  if (!from.velocity_m_s || !to.velocity_m_s) return [from.position_m, to.position_m];
  const span = to.time_s - from.time_s;
  const chord = between(from.position_m, to.position_m);
  return [0, 0.25, 0.5, 0.75, 1].map((t) => {
    const straight = along(from.position_m, chord, t * t * (3 - 2 * t));
    return along(along(straight, from.velocity_m_s, span * t * (1 - t) ** 2), to.velocity_m_s, span * t * t * (t - 1));
  });
}

/** The 95 % ellipse of the covariance, projected onto the screen. */
function drawRegion(context, camera, { position_m, covariance_m2 }, colour, strength) {
  const [x, y, pixelsPerMetre] = camera.project(position_m);
  const seen = (a, b) => dot(a, covariance_m2.map((row) => dot(row, b)));
  const [xx, xy, yy] = [seen(camera.right, camera.right), seen(camera.right, camera.down), seen(camera.down, camera.down)];
  const radius = (sign) => REGION_95 * pixelsPerMetre * Math.sqrt(Math.max(0, (xx + yy) / 2 + sign * Math.hypot((xx - yy) / 2, xy)));
  context.beginPath();
  context.ellipse(x, y, radius(1), radius(-1), Math.atan2(2 * xy, xx - yy) / 2, 0, 2 * Math.PI);
  fill(context, colour, 0.11 * strength);
  Object.assign(context, { strokeStyle: colour, globalAlpha: 0.22 * strength, lineWidth: 1 }).stroke();
}

function drawRays(context, camera, array, call, colour, strength) {
  if (strength <= 0) return;
  for (const { node, direction } of call.hearings ?? []) {
    const origin = array.nodes.find(({ name }) => name === node)?.centre_m;
    if (!origin || !direction) continue;
    stroke(context, camera, [origin, along(origin, direction, Math.hypot(...between(origin, call.position_m)))], colour, 0.42 * strength);
  }
}

function drawGlow(context, [x, y], colour, strength) {
  const glow = context.createRadialGradient(x, y, 0, x, y, 26);
  glow.addColorStop(0, `${colour}90`);
  glow.addColorStop(1, `${colour}00`);
  disc(context, [x, y], 26, glow, strength);
}

function drawCross(context, [x, y], colour) {
  Object.assign(context, { strokeStyle: colour, globalAlpha: 0.9, lineWidth: 1.5 });
  context.stroke(new Path2D(`M${x - 4} ${y - 4}l8 8m0 -8l-8 8`));
}

function drawSource(context, camera, source) {
  const [x, y] = camera.project(source.position_m);
  drawRegion(context, camera, source, colours.warning, 1);
  Object.assign(context, { strokeStyle: colours.warning, globalAlpha: 1, lineWidth: 1.5 });
  context.stroke(new Path2D(`M${x} ${y - 8}l8 8l-8 8l-8 -8z`));
}
