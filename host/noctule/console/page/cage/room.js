// Draws what stands still: the walls, their scales, and the tripods.

import { colours } from "../theme.js";
import { fixed } from "../format.js";
import { along, between, corners, disc, fill, stroke, trace } from "./camera.js";

const GRID_PIXELS = 34; // the smallest spacing of the grid lines
const FACING_M = 0.55;

export function drawRoom(context, camera, array, troubled) {
  Object.assign(context, { font: "12px Source, sans-serif", textAlign: "center", textBaseline: "middle", lineCap: "round", lineJoin: "round" });
  const step = roundStep(GRID_PIXELS / camera.scale);
  for (const axis of [0, 1, 2]) drawFarWall(context, camera, array.volume, axis, step);
  drawEdges(context, camera, array.volume);
  for (const axis of [0, 1, 2]) drawScale(context, camera, array.volume, axis, step < 1 && camera.scale < 400 ? 1 : step);
  for (const node of array.nodes) {
    const colour = troubled.includes(node.name) ? colours.fault : colours.text;
    if (node.has_face) drawTripod(context, camera, node, array.volume.min_m[2], colour);
    else drawMicrophones(context, camera, node, colour);
  }
}

/** Rounds `least` up to 1, 2 or 5 times a power of ten. */
export function roundStep(least) {
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * [1, 2, 5, 10].find((factor) => decade * factor >= least);
}

export function multiples(low, high, step) {
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, index) => (first + index) * step);
}

function drawFarWall(context, camera, { min_m, max_m }, axis, step) {
  if (Math.abs(camera.toEye[axis]) < 0.02) return;
  const [first, second] = [(axis + 1) % 3, (axis + 2) % 3];
  const at = (u, v) => Object.assign([], { [axis]: (camera.toEye[axis] > 0 ? min_m : max_m)[axis], [first]: u, [second]: v });
  const [u0, u1, v0, v1] = [min_m[first], max_m[first], min_m[second], max_m[second]];
  const strength = axis === 2 ? 1 : 1 - 0.62 * camera.perspective;
  trace(context, camera, [at(u0, v0), at(u1, v0), at(u1, v1), at(u0, v1)]);
  fill(context, colours.floor, strength);
  for (const u of multiples(u0, u1, step)) stroke(context, camera, [at(u, v0), at(u, v1)], colours.line, strength);
  for (const v of multiples(v0, v1, step)) stroke(context, camera, [at(u0, v), at(u1, v)], colours.line, strength);
}

function drawEdges(context, camera, volume) {
  const points = corners(volume);
  const isNear = (bits, axis) => Boolean((bits >> axis) & 1) === camera.toEye[axis] > 0;
  points.forEach((point, bits) => {
    for (const axis of [0, 1, 2].filter((free) => !((bits >> free) & 1))) {
      const inFront = isNear(bits, (axis + 1) % 3) && isNear(bits, (axis + 2) % 3);
      stroke(context, camera, [point, points[bits | (1 << axis)]], colours.frame, inFront ? 0.22 : 0.75);
    }
  });
}

/** Labels one edge along `axis`: the lowest on the screen, or the leftmost if the axis appears vertical. */
function drawScale(context, camera, volume, axis, step) {
  if (Math.abs(camera.toEye[axis]) > 0.97) return;
  const upright = Math.abs(camera.right[axis]) < 0.05;
  const starts = corners(volume).filter((_, bits) => !((bits >> axis) & 1) && (axis === 2 || bits < 4));
  const at = (start, value) => camera.project(start.with(axis, value));
  const rank = (start) => at(start, camera.centre[axis])[upright ? 0 : 1] * (upright ? -1 : 1);
  const edge = starts.reduce((best, start) => (rank(start) > rank(best) ? start : best));
  const [from, to] = [at(edge, volume.min_m[axis]), at(edge, volume.max_m[axis])];
  const length = Math.hypot(to[0] - from[0], to[1] - from[1]);
  const normal = [(to[1] - from[1]) / length, (from[0] - to[0]) / length];
  const outwards = upright ? -Math.sign(normal[0]) : Math.sign(normal[1]);
  const values = multiples(volume.min_m[axis], volume.max_m[axis], step).slice(upright ? 1 : 0);
  Object.assign(context, { fillStyle: colours.dim, globalAlpha: 0.85 });
  values.forEach((value, index) => {
    const last = index === values.length - 1;
    if (!last && length / values.length < 22) return;
    const [x, y] = along(at(edge, value).slice(0, 2), normal, outwards * (last && Math.abs(normal[0]) > 0.6 ? 27 : 13));
    context.fillText(`${last ? `${"xyz"[axis]} = ` : ""}${fixed(value, Math.max(0, -Math.floor(Math.log10(step))))}${last ? " m" : ""}`, x, y);
  });
}

function drawTripod(context, camera, node, floor, colour) {
  const head = node.position_m;
  const [facing, left, up] = node.axes;
  const height = head[2] - floor;
  const hub = head.with(2, floor + Math.min(0.62 * height, 0.7));
  const spread = Math.min(0.26, 0.3 * height);
  stroke(context, camera, [head, hub], colours.dim, 0.75, 1.5);
  for (const leg of [0, 1, 2]) {
    const angle = Math.atan2(facing[1], facing[0]) + ((2 * leg + 1) * Math.PI) / 3;
    stroke(context, camera, [hub, [head[0] + spread * Math.cos(angle), head[1] + spread * Math.sin(angle), floor]], colours.dim, 0.6, 1.2);
  }
  const ring = (centre, radius) =>
    Array.from({ length: 25 }, (_, index) => along(along(centre, left, radius * Math.cos((index * Math.PI) / 12)), up, radius * Math.sin((index * Math.PI) / 12)));
  trace(context, camera, ring(head, 0.11));
  fill(context, colours.frame);
  stroke(context, camera, ring(head, 0.11), colour, 0.9, 1.2);
  const tip = along(head, facing, FACING_M);
  stroke(context, camera, [head, tip], colour, 0.7, 1.2);
  const [from, to] = [camera.project(head), camera.project(tip)];
  const angle = Math.atan2(to[1] - from[1], to[0] - from[0]);
  context.beginPath();
  for (const [turn, reach] of [[0, 3], [2.6, 5], [-2.6, 5]]) context.lineTo(to[0] + reach * Math.cos(angle + turn), to[1] + reach * Math.sin(angle + turn));
  fill(context, colour, 0.8);
  const above = between(from, to)[1] > -12;
  context.fillText(node.name, from[0], from[1] + (above ? -1 : 1) * (11 + 0.11 * from[2]), 140);
}

function drawMicrophones(context, camera, node, colour) {
  node.microphones_m.forEach((microphone, index) => {
    const at = camera.project(microphone);
    disc(context, at, 3, colour, 0.9);
    context.fillText(node.channels[index], at[0], at[1] - 12);
  });
}
