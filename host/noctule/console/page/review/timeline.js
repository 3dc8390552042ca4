// The flight's height against time, and the playhead that runs along it.

import { disc } from "../cage/camera.js";
import { isRejected } from "../cage/flight.js";
import { multiples, roundStep } from "../cage/room.js";
import { $, setPressed, setText, sharpContext } from "../dom.js";
import { fixed } from "../format.js";
import { colours, onTheme, trackColour } from "../theme.js";

const PLOT_HEIGHT = 74; // pixels; the time axis is drawn below this
const TICK_PIXELS = 70;

export class Timeline {
  playing = false;
  #flight = null;
  #timeS = 0;
  #advancedMs = 0;

  constructor(onChange) {
    this.onChange = onChange;
    $("playhead").oninput = () => this.seek($("playhead").valueAsNumber);
    $("play").onclick = () => (this.playing ? this.pause() : this.#play());
    new ResizeObserver(() => this.#draw()).observe($("timeline").parentElement);
    onTheme(() => this.#draw());
  }

  setFlight(flight, keepPlace) {
    this.#flight = flight;
    Object.assign($("playhead"), { min: flight?.start_s ?? 0, max: flight?.end_s ?? 0, disabled: !flight });
    $("play").disabled = !flight;
    if (!keepPlace) this.seek(flight?.calls[0]?.time_s ?? flight?.start_s ?? 0);
    this.#draw();
  }

  seek(timeS) {
    this.pause();
    this.#moveTo(timeS);
    this.onChange();
  }

  pause() {
    this.#setPlaying(false);
  }

  /** Moves the playhead on, if it is running, and gives its time. */
  advance() {
    if (this.playing) {
      const nowMs = performance.now();
      this.#moveTo(Math.min(this.#flight.end_s, this.#timeS + ((nowMs - this.#advancedMs) / 1000) * $("pace").value));
      this.#advancedMs = nowMs;
      if (this.#timeS === this.#flight.end_s) this.pause();
    }
    return this.#timeS;
  }

  #play() {
    if (this.#timeS >= this.#flight.end_s) this.#moveTo(this.#flight.start_s);
    this.#advancedMs = performance.now();
    this.#setPlaying(true);
    this.onChange();
  }

  #setPlaying(playing) {
    this.playing = playing;
    setPressed($("play"), playing);
    $("play").firstChild.data = playing ? "Pause" : "Play";
  }

  #moveTo(timeS) {
    $("playhead").value = this.#timeS = timeS;
    setText($("clock"), `${fixed(timeS, 3)} s`);
  }

  #draw() {
    const { clientWidth: width, clientHeight: height } = $("timeline").parentElement;
    const context = sharpContext($("timeline"), width, height);
    context.roundRect(0, 0, width, PLOT_HEIGHT, 6);
    context.fillStyle = colours.ground;
    context.fill();
    if (!this.#flight || !width || this.#flight.end_s <= this.#flight.start_s) return;
    const { start_s, end_s, calls, unplaced, array } = this.#flight;
    const x = (timeS) => 1 + ((width - 2) * (timeS - start_s)) / (end_s - start_s);
    const [floor, roof] = [array.volume.min_m[2], array.volume.max_m[2]];
    const y = (z) => PLOT_HEIGHT - 8 - ((PLOT_HEIGHT - 14) * (z - floor)) / (roof - floor);
    const step = roundStep((TICK_PIXELS * (end_s - start_s)) / width);
    Object.assign(context, { font: "12px Source, sans-serif", fillStyle: colours.dim });
    context.fillText("Height", 8, 15);
    for (const timeS of multiples(start_s, end_s, step).filter((tick) => x(tick) < width - 34)) {
      context.fillRect(x(timeS), PLOT_HEIGHT + 4, 1, 11);
      context.fillText(`${fixed(timeS, Math.max(0, -Math.floor(Math.log10(step))))} s`, x(timeS) + 5, height - 4);
    }
    context.fillStyle = colours.warning;
    for (const call of unplaced) context.fillRect(x(call.time_s), PLOT_HEIGHT - 6, 1, 6);
    for (const call of calls) {
      disc(context, [x(call.time_s), y(call.position_m[2])], 1.8, isRejected(call) ? colours.fault : trackColour(call), 1);
    }
  }
}
