// Light or dark: the system's choice, until the reader makes one.

const THEME_KEY = "contextful-theme";
const { style: rootStyle } = document.documentElement;

/** A browser may deny storage, as in a sandboxed frame. The choice then lasts until a reload. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

rootStyle.colorScheme = withStorage((storage) => storage.getItem(THEME_KEY)) ?? "";

document.getElementById("theme").addEventListener("click", () => {
  const dark = rootStyle.colorScheme ? rootStyle.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  rootStyle.colorScheme = dark ? "light" : "dark";
  withStorage((storage) => storage.setItem(THEME_KEY, rootStyle.colorScheme));
});
