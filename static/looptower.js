// What the pages need beyond htmx. Every page and form also works without it.
"use strict";

const on = (name, handler) => document.addEventListener(name, handler);
const all = (selector) => [...document.querySelectorAll(selector)];

document.documentElement.classList.add("scripted");

// j and k move between rows or inbox items. Other keys only move the focus or go back, so none answers.
on("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest("input, textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const key = CSS.escape(event.key);
  const rows = all("[data-row]");
  const step = { j: 1, k: -1 }[event.key];
  const target = step ? rows[Math.max(0, rows.indexOf(document.activeElement) + step)] : document.querySelector(`[data-focus-key="${key}"]`);
  if (target) {
    event.preventDefault();
    target.focus();
  }
  // Leaving the page would lose a note.
  if (!all("textarea").some((field) => field.value)) document.querySelector(`[data-key="${key}"]`)?.click();
});

// A line's number opens a note on it, which is sent with the answer. So do the arrow keys and Enter in a diff.
const LINES = "[data-path] :is(.added, .removed, .context)";
const openNote = (row) => {
  if (!row.nextElementSibling?.matches(".line-note")) {
    const note = document.getElementById("line-note").content.firstElementChild.cloneNode(true);
    const [path, number, text] = note.querySelectorAll("[name]");
    const [old, current] = [...row.cells].map((cell) => cell.textContent);
    path.value = row.closest("[data-path]").dataset.path;
    number.value = current || `-${old}`;
    text.ariaLabel = `Note on line ${current || old} of ${path.value}`;
    row.after(note);
  }
  row.nextElementSibling.querySelector("textarea").focus();
};
on("click", (event) => {
  const row = event.target.closest(`${LINES} > td:nth-child(-n+2)`)?.parentElement;
  if (row) openNote(row);
});
on("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
  if (step === undefined || !event.target.matches(`[data-path], ${LINES}`)) return;
  const rows = all(LINES);
  const row = rows.includes(event.target) ? rows[rows.indexOf(event.target) + step] : event.target.querySelector(LINES);
  if (!row) return;
  event.preventDefault();
  row.tabIndex = -1;
  row.focus();
  if (!step) openNote(row);
});

// An expired login leaves the page. What was typed is kept in this tab, and put back after the login.
const drafts = () => all("form[method=post] textarea[id]:not([readonly])");
const keep = (draft) => sessionStorage.setItem("draft", JSON.stringify(draft));
const keepTyped = () => {
  if (!drafts().length) return;
  const typed = Object.fromEntries(drafts().map((field) => [field.id, field.value]));
  const lines = all(".line-note textarea").filter((field) => field.value).map((field) => `${field.ariaLabel}: ${field.value}`);
  if (lines.length) typed.note = [typed.note, ...lines].join("\n\n").trim();
  keep({ path: location.pathname, typed });
};
on("submit", keepTyped);
on("htmx:beforeOnLoad", (event) => event.detail.xhr.status === 401 && keepTyped());
const draft = JSON.parse(sessionStorage.getItem("draft"));
sessionStorage.removeItem("draft");
if (draft && document.querySelector("[data-login]")) keep({ ...draft, interrupted: true });
else if (draft?.interrupted && draft.path === location.pathname) drafts().forEach((field) => (field.value = draft.typed[field.id] ?? field.value));

// Reloading a page that shows a new token or link must not make another.
if (document.querySelector(".once")) history.replaceState(null, "", location.href);

// The editor numbers its lines, and a mistake's link selects its line.
const source = document.querySelector(".editor textarea");
if (source) {
  const gutter = source.previousElementSibling;
  const mistakes = new Set(all("[data-line]").map((link) => Number(link.dataset.line)));
  const number = () => {
    const lines = source.value.split("\n").map((_, index) => {
      const line = document.createElement(mistakes.has(index + 1) ? "mark" : "span");
      line.textContent = index + 1;
      return line;
    });
    gutter.replaceChildren(...lines);
    source.rows = Math.max(lines.length + 1, 16);
  };
  number();
  source.addEventListener("input", () => (mistakes.clear(), number()));
  on("click", (event) => {
    const line = Number(event.target.closest("[data-line]")?.dataset.line);
    if (!line) return;
    event.preventDefault();
    const lines = source.value.split("\n");
    const start = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
    source.focus({ preventScroll: true });
    source.setSelectionRange(start, start + (lines[line - 1] ?? "").length);
    gutter.children[line - 1]?.scrollIntoView({ block: "center" });
  });
}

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
