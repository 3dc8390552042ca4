// The cage on the page: two canvases, the view's buttons, and turning by pointer or key.
// The room is drawn only when the view changes, and the flight only while something in it moves.

import { element, setPressed, sharpContext } from "../dom.js";
import { drawSoon } from "../frames.js";
import { bindKey } from "../keys.js";
import { onTheme } from "../theme.js";
import { makeCamera, VIEWS } from "./camera.js";
import { drawFlight } from "./flight.js";
import { drawRoom } from "./room.js";

const EASING = matchMedia("(prefers-reduced-motion)").matches ? 1 : 0.3; // the fraction of the way to a new view that each frame covers
const RADIANS_PER_PIXEL = 0.007;
const PICK_PIXELS = 22;
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

export class Stage {
  #room = element("canvas");
  #flight = element("canvas", { role: "img", ariaLabel: "The cage, with tripods and calls" });
  #buttons = Object.keys(VIEWS).map((name) => element("button", { onclick: () => this.#look(name) }, name));
  #pose = { ...VIEWS["3D"], zoom: 1 };
  #goal = { ...this.#pose };
  #troubled = [];
  #roomIsStale = true;
  #array; #camera; #contexts; #size; #focus;

  /** `scene()` returns the scene for `drawFlight`. While its `moving` is true, further frames are drawn. */
  constructor(container, scene, onPick = () => {}) {
    Object.assign(this, { scene, onPick });
    container.append(this.#room, this.#flight, element("div", { className: "choice", role: "group", ariaLabel: "View" }, ...this.#buttons));
    this.#buttons.forEach((button, index) => (button.dataset.key = index + 1));
    this.#look("3D");
    new ResizeObserver(([{ contentRect }]) => this.#resize(contentRect)).observe(container);
    onTheme(() => this.#redrawRoom());
    this.#listenToPointer();
    const turns = { ArrowLeft: [0.2, 0], ArrowRight: [-0.2, 0], ArrowUp: [0, -0.12], ArrowDown: [0, 0.12] };
    for (const [key, turn] of Object.entries(turns)) bindKey(key, container, () => this.#turn(...turn));
    for (const [key, factor] of [["+", 1.5], ["=", 1.5], ["-", 1 / 1.5]]) bindKey(key, container, () => this.#zoom(factor));
  }

  setArray(array) {
    this.#array = array;
    this.#redrawRoom();
  }

  setTroubled(names) {
    if (String(names) === String(this.#troubled)) return;
    this.#troubled = names;
    this.#redrawRoom();
  }

  redraw() {
    drawSoon(this.#draw);
  }

  #redrawRoom() {
    this.#roomIsStale = true;
    this.redraw();
  }

  #resize({ width, height }) {
    this.#size = [width, height];
    this.#contexts = [this.#room, this.#flight].map((canvas) => sharpContext(canvas, width, height));
    this.#redrawRoom();
  }

  #draw = () => {
    if (!this.#size?.[0]) return;
    const [room, flight] = this.#contexts;
    const scene = this.scene();
    const turning = this.#ease();
    const focus = this.#pose.zoom > 1.001 ? scene.selected?.position_m : undefined;
    flight.clearRect(0, 0, ...this.#size);
    if (!this.#array) return room.clearRect(0, 0, ...this.#size);
    if (this.#roomIsStale || turning || focus !== this.#focus) {
      this.#camera = makeCamera(this.#array.volume, this.#pose, ...this.#size, focus);
      room.clearRect(0, 0, ...this.#size);
      drawRoom(room, this.#camera, this.#array, this.#troubled);
      [this.#roomIsStale, this.#focus] = [false, focus];
    }
    drawFlight(flight, this.#camera, this.#array, scene);
    if (scene.moving || turning) this.redraw();
  };

  #ease() {
    const apart = Object.keys(this.#goal).filter((name) => this.#goal[name] !== this.#pose[name]);
    for (const name of apart) {
      const rest = this.#goal[name] - this.#pose[name];
      this.#pose[name] = Math.abs(rest) < 0.002 ? this.#goal[name] : this.#pose[name] + EASING * rest;
    }
    return apart.length > 0;
  }

  #look(name) {
    this.#goal = { ...VIEWS[name], zoom: 1 };
    this.#pose.azimuth -= 2 * Math.PI * Math.round((this.#pose.azimuth - this.#goal.azimuth) / (2 * Math.PI));
    this.#mark(name);
  }

  #turn(azimuth, elevation) {
    this.#goal.azimuth += azimuth;
    this.#goal.elevation = clamp(this.#goal.elevation + elevation, 0, Math.PI / 2);
    this.#goal.perspective = 1;
    this.#mark("3D");
  }

  #zoom(factor) {
    this.#goal.zoom = clamp(this.#goal.zoom * factor, 1, 12);
    this.redraw();
  }

  #mark(name) {
    for (const button of this.#buttons) setPressed(button, button.textContent === name);
    this.redraw();
  }

  #listenToPointer() {
    const canvas = this.#flight;
    let last, dragging;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      [last, dragging] = [event, false];
    };
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
      dragging ||= Math.hypot(dx, dy) > 5;
      if (!dragging) return;
      this.#turn(-dx * RADIANS_PER_PIXEL, dy * RADIANS_PER_PIXEL);
      last = event;
    };
    canvas.onpointerup = (event) => dragging || this.#pick(event.offsetX, event.offsetY);
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.#zoom(Math.exp(-event.deltaY / 500));
    };
  }

  #pick(x, y) {
    let [nearest, least] = [null, PICK_PIXELS];
    for (const call of this.scene().calls) {
      const at = this.#camera.project(call.position_m);
      const distance = Math.hypot(at[0] - x, at[1] - y);
      if (distance < least) [nearest, least] = [call, distance];
    }
    this.onPick(nearest);
  }
}
