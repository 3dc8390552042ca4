// Runs before the first paint, so that eyes used to the dark never get a flash of the other theme.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "dark";
