// Plays the heterodyne's blocks of sound without gaps, as they arrive.

const JITTER_BUFFER_S = 0.1; // playback is delayed by this much, so that a late block leaves no gap
const MOST_BEHIND_S = 0.5; // a block is dropped if this much is queued, or the delay would never shrink again

let audio = null;
let nextS = 0;

/** Call this from a click or a key press, because a browser allows sound to start only there. */
export function wake(on) {
  audio ??= new AudioContext();
  return on ? audio.resume() : audio.suspend();
}

export function play(rateHz, samples) {
  if (audio?.state !== "running" || nextS > audio.currentTime + MOST_BEHIND_S) return;
  if (nextS < audio.currentTime) nextS = audio.currentTime + JITTER_BUFFER_S;
  const buffer = audio.createBuffer(1, samples.length, rateHz);
  buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0);
  const source = new AudioBufferSourceNode(audio, { buffer });
  source.connect(audio.destination);
  source.start(nextS);
  nextS += buffer.duration;
}
