// Schedules all drawing together, at half the screen's refresh rate, to leave the CPU to the recording.

const PAUSE_MS = 22; // more than one frame of a 60 Hz screen, and less than two

const due = new Set();
let drawnMs = 0;

/** Calls `draw` in the next frame, and only once even if it was requested several times. */
export function drawSoon(draw) {
  if (due.size === 0) setTimeout(() => requestAnimationFrame(drawFrame), drawnMs + PAUSE_MS - performance.now());
  due.add(draw);
}

function drawFrame(nowMs) {
  const draws = [...due];
  drawnMs = nowMs;
  due.clear();
  for (const draw of draws) draw();
}
