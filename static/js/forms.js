// Keeps a form from being sent by accident.
import { all, on } from "./dom.js";

// A double click sends a form once. Disabling its button instead would drop the button's value.
on("submit", (event) => {
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => all("form").forEach((form) => (form.ariaBusy = null)));

// Reloading a page that shows a new token or link must not make another.
if (document.querySelector(".once")) history.replaceState(null, "", location.href);

// The stylesheet covers an item's buttons for a moment after the page opens. Each click in that time starts it again,
// so no run of clicks reaches a button.
on("click", (event) => {
  if (!event.target.matches(".click-guard")) return;
  event.target.getAnimations().forEach((animation) => (animation.currentTime = 0));
  document.getElementById("too-soon").hidden = false;
});
