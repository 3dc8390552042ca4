// Runs before the first paint, so that a flash of the wrong theme cannot spoil the operator's night vision.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "dark";
