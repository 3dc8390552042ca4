// The style sheet's colours, for the canvases.

export const colours = {};
const listeners = [];

export const onTheme = (listener) => listeners.push(listener);
export const isRed = () => document.documentElement.dataset.theme === "red";
export const trackColour = ({ track, hue = track - 1 }) => (track == null ? colours.dim : colours.tracks.at(hue % colours.tracks.length));

export function setRed(red) {
  localStorage.setItem("theme", (document.documentElement.dataset.theme = red ? "red" : "dark"));
  readColours();
}

/** Paints `levels` (0 to 255, column after column, each from the bottom up) as an image. */
export function heatImage(levels, height) {
  const image = new ImageData(levels.length / height, height);
  const pixels = new Uint32Array(image.data.buffer);
  for (let x = 0; x < image.width; x++) {
    for (let y = 0; y < height; y++) pixels[(height - 1 - y) * image.width + x] = colours.heatPixels[levels[x * height + y]];
  }
  return image;
}

function readColours() {
  const style = getComputedStyle(document.documentElement);
  const read = (name) => style.getPropertyValue(`--${name}`).trim();
  for (const name of ["ground", "line", "frame", "floor", "dim", "text", "warning", "fault"]) colours[name] = read(name);
  colours.tracks = read("tracks").split(" ");
  colours.heat = read("heat").split(" ");
  const context = new OffscreenCanvas(256, 1).getContext("2d");
  context.fillStyle = context.createLinearGradient(0, 0, 256, 0);
  colours.heat.forEach((colour, index) => context.fillStyle.addColorStop(index / (colours.heat.length - 1), colour));
  context.fillRect(0, 0, 256, 1);
  colours.heatPixels = new Uint32Array(context.getImageData(0, 0, 256, 1).data.buffer);
  listeners.forEach((listener) => listener());
}

readColours();
document.fonts.ready.then(readColours);
