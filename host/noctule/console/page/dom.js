// Building the page. Text only ever enters as text nodes, so no label or name can become markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Leaves the page alone if nothing changed: that saves a layout, and a screen reader does not repeat the text. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export const isPressed = (button) => button.getAttribute("aria-pressed") === "true";
export const setPressed = (button, pressed) => button.setAttribute("aria-pressed", pressed);

/** Fills a list with rows of [name, value, unit, whether it is a fault]. */
export function setFigures(list, rows) {
  const shown = JSON.stringify(rows);
  if (list.shown === shown) return;
  list.shown = shown;
  list.replaceChildren(
    ...rows.map(([name, value, unit = "", fault = false]) =>
      element(
        "div",
        {},
        element("dt", {}, name),
        element("dd", { className: fault ? "fault" : "" }, value, element("small", {}, unit)),
      ),
    ),
  );
}

const TOAST_MS = 7000;
let toastTimer;

export function toast(text) {
  Object.assign($("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), TOAST_MS);
}

/** Gives the canvas one pixel for each of the screen's, and a context that draws in CSS pixels. */
export function sharpContext(canvas, width, height) {
  const ratio = Math.min(devicePixelRatio, 2);
  canvas.width = Math.max(1, Math.round(width * ratio));
  canvas.height = Math.max(1, Math.round(height * ratio));
  const context = canvas.getContext("2d");
  context.scale(ratio, ratio);
  return context;
}
