// The theme follows the system until the reader picks the other one.
const themeButton = document.getElementById("theme");
const systemDark = matchMedia("(prefers-color-scheme: dark)");

function otherTheme() {
  const theme = document.documentElement.dataset.theme ?? (systemDark.matches ? "dark" : "light");
  return theme === "dark" ? "light" : "dark";
}

function labelThemeButton() {
  themeButton.textContent = otherTheme() === "dark" ? "Dark theme" : "Light theme";
}

themeButton.addEventListener("click", () => {
  document.documentElement.dataset.theme = otherTheme();
  labelThemeButton();
});
systemDark.addEventListener("change", labelThemeButton);
labelThemeButton();
themeButton.hidden = false;
