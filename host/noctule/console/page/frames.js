// One beat for all that is drawn, at half the screen's rate: the cores belong to the recording.

const PAUSE_MS = 22; // more than one frame of a 60 Hz screen, and less than two

const due = new Set();
let drawnMs = 0;

/** Calls `draw` in the next beat, once however often it is asked for. */
export function drawSoon(draw) {
  if (due.size === 0) setTimeout(() => requestAnimationFrame(beat), drawnMs + PAUSE_MS - performance.now());
  due.add(draw);
}

function beat(nowMs) {
  const draws = [...due];
  drawnMs = nowMs;
  due.clear();
  for (const draw of draws) draw();
}
