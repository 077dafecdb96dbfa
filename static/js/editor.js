// The editor numbers its lines, and a mistake's link selects its line.
import { all, on } from "./dom.js";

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
