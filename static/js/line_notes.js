// Notes on the lines of a diff, which are sent with the answer.
//
// A file's table has `data-path`. The first two cells of a row hold its old and new line numbers.
// A note names its line by the new number or, if the line was removed, by the old one after a minus sign.
import { all, on } from "./dom.js";

const LINES = "[data-path] :is(.added, .removed, .context)";
const NOTE = ".line-note-field";

const pathOf = (row) => row.closest("[data-path]").dataset.path;
const lineOf = (row) => (row.matches(".removed") ? `-${row.cells[0].textContent.trim()}` : row.cells[1].textContent.trim());

function read(note) {
  const [path, line, text] = all("[name]", note).map((field) => field.value);
  return { path, line, text };
}

function build(values) {
  const note = document.getElementById("line-note").content.querySelector(NOTE).cloneNode(true);
  const [path, line, text] = all("[name]", note);
  [path.value, line.value, text.value] = [values.path, values.line, values.text];
  note.querySelector(".hint").textContent = `Note on ${describeLine(values)}`;
  return note;
}

function putBelow(row, note) {
  const noteRow = row.parentElement.insertRow(row.sectionRowIndex + 1);
  noteRow.className = "line-note";
  Object.assign(noteRow.insertCell(), { colSpan: 3 }).append(note);
  row.closest("details")?.setAttribute("open", "");
}

// Moves each note that waits in the answer's form to its line, if that is on the page by now.
function placeNotes() {
  for (const note of all(`#unplaced-notes ${NOTE}`)) {
    const { path, line } = read(note);
    // A file that became a symbolic link has two tables.
    const tables = all("[data-path]").filter((each) => each.dataset.path === path);
    const row = tables.flatMap((table) => all(LINES, table)).find((each) => lineOf(each) === line);
    if (row) putBelow(row, note);
  }
}

function openNote(row) {
  if (!row.nextElementSibling?.matches(".line-note")) putBelow(row, build({ path: pathOf(row), line: lineOf(row), text: "" }));
  row.nextElementSibling.querySelector("textarea").focus();
}

// Escapes a path's invisible characters as the server does in the answer's note.
const escapeUnit = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
const spellOut = (path) => path.replace(/(?! )[\p{C}\p{Z}]/gu, (hidden) => hidden.split("").map(escapeUnit).join(""));

export const describeLine = ({ path, line }) => `${line.startsWith("-") ? "removed line" : "line"} ${line.replace("-", "")} of ${spellOut(path)}`;
export const lineNotes = () => all(NOTE).map(read).filter((note) => note.text.trim());
export const pathsWithUnplacedNotes = () => all(`#unplaced-notes ${NOTE}`).map((note) => read(note).path);

export function replaceLineNotes(notes) {
  all(".line-note").forEach((row) => row.remove());
  document.getElementById("unplaced-notes").replaceChildren(...notes.map(build));
  placeNotes();
}

placeNotes();
on("htmx:afterSettle", placeNotes);

// A line's number opens a note on it. So do the arrow keys and Enter in a diff.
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
