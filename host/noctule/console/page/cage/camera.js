// The projection from positions in the cage, in metres, to pixels.

export const VIEWS = {
  "3D": { azimuth: -1.95, elevation: 0.46, perspective: 1 },
  Top: { azimuth: -Math.PI / 2, elevation: Math.PI / 2, perspective: 0 },
  Side: { azimuth: -Math.PI / 2, elevation: 0, perspective: 0 },
};
const DISTANCE_IN_DIAGONALS = 1.9;
const MARGIN = { left: 48, right: 22, top: 16, bottom: 52 }; // pixels, for the scales and the buttons

export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const along = (point, direction, length) => point.map((value, axis) => value + direction[axis] * length);
export const between = (from, to) => along(to, from, -1);

export const corners = ({ min_m, max_m }) =>
  [0, 1, 2, 3, 4, 5, 6, 7].map((bits) => [0, 1, 2].map((axis) => ((bits >> axis) & 1 ? max_m : min_m)[axis]));

/** Looks at the volume from `pose`, and fits it into the frame. Zooming in moves towards `focus`. */
export function makeCamera(volume, { azimuth, elevation, perspective, zoom }, width, height, focus) {
  const [cosA, sinA, cosE, sinE] = [Math.cos(azimuth), Math.sin(azimuth), Math.cos(elevation), Math.sin(elevation)];
  const toEye = [cosE * cosA, cosE * sinA, sinE];
  const right = [-sinA, cosA, 0];
  const down = [sinE * cosA, sinE * sinA, -cosE];
  const diagonal = between(volume.min_m, volume.max_m);
  const centre = along(volume.min_m, diagonal, 0.5);
  const nearness = perspective / (DISTANCE_IN_DIAGONALS * Math.hypot(...diagonal));

  const flatten = (point) => {
    const offset = between(centre, point);
    const size = 1 / Math.max(0.1, 1 - dot(offset, toEye) * nearness);
    return [dot(offset, right) * size, dot(offset, down) * size, size];
  };
  const flat = corners(volume).map(flatten);
  const [xs, ys] = [0, 1].map((axis) => flat.map((corner) => corner[axis]));
  const [left, top] = [Math.min(...xs), Math.min(...ys)];
  const [wide, high] = [Math.max(...xs) - left, Math.max(...ys) - top];
  const scale = zoom * Math.max(1e-3, Math.min((width - MARGIN.left - MARGIN.right) / wide, (height - MARGIN.top - MARGIN.bottom) / high));
  let middle = [left + wide / 2, top + high / 2];
  if (focus) middle = along(middle, between(middle, flatten(focus)), 1 - 1 / zoom);

  /** Gives x and y in pixels, and the scale at that point in pixels per metre. */
  const project = (point) => {
    const [x, y, size] = flatten(point);
    return [(width + MARGIN.left - MARGIN.right) / 2 + (x - middle[0]) * scale, (height + MARGIN.top - MARGIN.bottom) / 2 + (y - middle[1]) * scale, size * scale];
  };
  return { project, right, down, toEye, centre, scale, perspective };
}

/** Begins a path through points of the cage. */
export function trace(context, camera, points) {
  context.beginPath();
  for (const point of points) context.lineTo(...camera.project(point).slice(0, 2));
}

export function stroke(context, camera, points, colour, alpha = 1, width = 1) {
  trace(context, camera, points);
  Object.assign(context, { strokeStyle: colour, globalAlpha: alpha, lineWidth: width });
  context.stroke();
}

export function fill(context, colour, alpha = 1) {
  Object.assign(context, { fillStyle: colour, globalAlpha: alpha });
  context.fill();
}

export function disc(context, [x, y], radius, colour, alpha) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  fill(context, colour, alpha);
}
