// Applies the theme. This is not a module, so that it runs before the first paint and the wrong theme never shows.
document.documentElement.dataset.theme = localStorage.getItem("dwa-theme") ?? "";

addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme").addEventListener("click", () => {
    const { dataset } = document.documentElement;
    const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = isDark ? "light" : "dark";
    localStorage.setItem("dwa-theme", dataset.theme);
  });
});
