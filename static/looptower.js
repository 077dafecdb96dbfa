// What the pages need beyond htmx. Every page and form also works without it.
"use strict";

const on = (name, handler) => document.addEventListener(name, handler);
const all = (selector) => [...document.querySelectorAll(selector)];

// j and k move between rows, or between inbox items.
on("keydown", (event) => {
  const step = { j: 1, k: -1 }[event.key];
  if (!step || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select")) return;
  const rows = all("[data-row]");
  rows[Math.max(0, rows.indexOf(document.activeElement) + step)]?.focus();
  // Leaving the page would lose a note.
  if (!all("textarea").some((field) => field.value)) document.querySelector(`[data-key="${event.key}"]`)?.click();
});

// A double click sends a form once. Disabling its button instead would drop the button's value.
on("submit", (event) => {
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => all("form").forEach((form) => (form.ariaBusy = null)));

on("htmx:beforeRequest", (event) => {
  if (document.hidden && "poll" in event.detail.elt.dataset) event.preventDefault();
});

// A region waits while its text is selected, or while a row that could move is under the pointer.
on("htmx:beforeSwap", (event) => {
  const region = event.detail.target;
  const selection = getSelection();
  const selected = !selection.isCollapsed && region.contains(selection.anchorNode);
  const pointed = matchMedia("(hover: hover)").matches && region.querySelector("[data-row]:hover");
  if (region.matches(".region") && (selected || pointed)) event.detail.shouldSwap = false;
});

// The transcript follows new events only while it is scrolled to its end.
const transcript = document.querySelector(".transcript[data-from-end]");
let following = true;
all("[data-from-end]").forEach((box) => (box.scrollTop = box.scrollHeight));
on("htmx:beforeSwap", () => {
  if (transcript) following = transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < 40;
});

on("htmx:afterSwap", () => {
  if (transcript && following) transcript.scrollTop = transcript.scrollHeight;
  const count = Number(document.querySelector("[data-inbox-count]").dataset.inboxCount);
  document.getElementById("inbox-count").textContent = count || "";
  document.title = (count ? `(${count}) ` : "") + document.title.replace(/^\(\d+\) /, "");
});

// Says so while any part of the page cannot be refreshed.
const failing = new Set();
on("htmx:afterRequest", (event) => {
  const banner = document.getElementById("offline");
  if (event.detail.successful) failing.delete(event.detail.requestConfig.path);
  else failing.add(event.detail.requestConfig.path);
  if (banner.hidden) banner.lastChild.textContent = `Not updating since ${new Date().toLocaleTimeString()}. Still trying.`;
  banner.hidden = !failing.size;
});
