// Progressive enhancement: keyboard shortcuts, image prefetching and polling. Every page works without it.
"use strict";

const queryAll = (selector) => [...document.querySelectorAll(selector)];
const isTyping = (element) => element.matches("textarea, select, input:not([type=checkbox], [type=radio])");

// Shortcuts are declared only by the aria-keyshortcuts attributes.
// Single-letter keys can clash with screen readers and speech input, so they can be turned off.
const areShortcutsEnabled = () => localStorage.getItem("keys") !== "off";
for (const toggle of queryAll("[data-keys-toggle]")) {
  toggle.checked = areShortcutsEnabled();
  toggle.addEventListener("change", () => localStorage.setItem("keys", toggle.checked ? "on" : "off"));
}

// On a Cyrillic, Greek or other layout a key gives no Latin letter, so its physical `code` is used.
function getShortcut({ key, code, shiftKey }) {
  const isOtherScript = /^[\p{L}\p{M}]+$/u.test(key) && !/^[a-z]/i.test(key);
  const name = /^[İı]$/.test(key) ? "I" : isOtherScript ? code.replace(/^Key/, "") : key.toUpperCase();
  if (/^[A-Z]$/.test(name)) return (shiftKey ? "Shift+" : "") + name;
  return code === "Slash" && !shiftKey ? "/" : name;
}

document.addEventListener("keydown", (event) => {
  if (!event.key || event.isComposing) return;
  if (event.key === "Escape") return event.target.blur();
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!areShortcutsEnabled()) return;
  const key = getShortcut(event);
  const control = queryAll("[aria-keyshortcuts]").find((element) => element.getAttribute("aria-keyshortcuts") === key);
  if (!control) return;
  // A <select> retains the focus after a choice. Letters select its options, except the shortcut of its sibling.
  const isSiblingSelect = event.target.matches("select") && event.target.parentElement === control.parentElement;
  if (isTyping(event.target) && !isSiblingSelect) return;
  event.preventDefault();
  control.focus();
  if (!isTyping(control)) control.click();
});

// Prevent double submission.
let isSubmitting = false;
window.addEventListener("pageshow", () => (isSubmitting = false));
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (isSubmitting) event.preventDefault();
  isSubmitting = true;
  setTimeout(() => (isSubmitting = false), 5000);
});

// history.back() restores the values of a rejected form.
for (const link of queryAll("[data-back]")) {
  link.addEventListener("click", (event) => {
    if (document.referrer !== link.href || link.href === location.href || history.length < 2) return;
    event.preventDefault();
    history.back();
  });
}

// The grid.
for (const button of queryAll("[data-select-all]")) {
  const boxes = queryAll(".card input[type=checkbox]");
  const renderSelection = () => {
    const count = boxes.filter((box) => box.checked).length;
    document.querySelector("[data-selected]").textContent = count ? `${count} selected` : "";
    for (const verdict of queryAll("button[name=verdict]")) verdict.disabled = !count;
  };
  button.hidden = false;
  button.addEventListener("click", () => {
    const isEveryChecked = boxes.every((box) => box.checked);
    for (const box of boxes) box.checked = !isEveryChecked;
    renderSelection();
  });
  button.form.addEventListener("change", renderSelection);
  window.addEventListener("pageshow", renderSelection);
}

window.addEventListener("load", () => {
  for (const link of queryAll("[data-prefetch-url]")) new Image().src = link.dataset.prefetchUrl;
});

// Poll the page while it has a [data-waiting] region, and reload it once that region is gone.
async function pollRegion(region) {
  try {
    const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
    const updated = page.querySelector("[data-waiting]");
    if (!updated) return location.reload();
    if (updated.innerHTML !== region.innerHTML) region.replaceChildren(...updated.childNodes);
  } catch {
    // The server is restarting: retry.
  }
  setTimeout(pollRegion, 1000, region);
}
for (const region of queryAll("[data-waiting]")) setTimeout(pollRegion, 400, region);
