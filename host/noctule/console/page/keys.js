// Keyboard shortcuts. A control names its key in `data-key`, and the key works while that control is visible.

const bindings = [];
const isVisible = (target) => !target.closest("[hidden]");

/** For keys without a control of their own: the key runs `action` while `scope` is visible. */
export const bindKey = (key, scope, action) => bindings.push({ key, scope, action });

function belongsToField({ target, key }) {
  if (target.matches("input:not([type=range])")) return true;
  if (target.matches("select, input")) return key.startsWith("Arrow") || (key === " " && target.matches("select"));
  return key === " " && target.matches("button:focus-visible");
}

function controlFor(key) {
  return [...document.querySelectorAll("[data-key]")].find(
    (control) => control.dataset.key === key && (isVisible(control) || ("anywhere" in control.dataset && !control.hidden)),
  );
}

addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") && (event.key === "Escape" || (event.key === "Enter" && event.target.form))) {
    event.preventDefault();
    return event.target.blur();
  }
  // Some keyboards need Ctrl and Alt together (AltGr) for a bracket.
  if (event.ctrlKey !== event.altKey || event.metaKey || belongsToField(event)) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key.replace("Backspace", "Delete");
  const control = controlFor(key);
  const binding = bindings.find((bound) => bound.key === key && isVisible(bound.scope));
  if (!control && !binding) return;
  event.preventDefault();
  if (!control) binding.action();
  else if (!control.matches("button")) control.focus();
  else if (!event.repeat || ",.".includes(key)) control.click();
});

// A button that was clicked does not keep the focus, or Space would press it again.
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
