// Plays pieces of sound end to end as they come.

const CUSHION_S = 0.1; // rides out a late piece
const MOST_BEHIND_S = 0.5; // beyond this a piece is dropped, or the sound would trail the bat for ever

let audio = null;
let nextS = 0;

/** A browser lets sound begin only within a click or a key press. */
export function wake(on) {
  audio ??= new AudioContext();
  return on ? audio.resume() : audio.suspend();
}

export function play(rateHz, samples) {
  if (audio?.state !== "running" || nextS > audio.currentTime + MOST_BEHIND_S) return;
  if (nextS < audio.currentTime) nextS = audio.currentTime + CUSHION_S;
  const buffer = audio.createBuffer(1, samples.length, rateHz);
  buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0);
  const source = new AudioBufferSourceNode(audio, { buffer });
  source.connect(audio.destination);
  source.start(nextS);
  nextS += buffer.duration;
}
