/** With no choice of the reader's own, the system's applies. */
export function applyTheme(): void {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
}

export function switchTheme(): void {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.getItem("theme") ?? system) === "dark" ? "light" : "dark";
  if (next === system) localStorage.removeItem("theme");
  else localStorage.setItem("theme", next);
  applyTheme();
}
