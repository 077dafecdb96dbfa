// Asks for the syntax colours of a large diff's files as they come into view, so that the page never waits for them.

// The server takes up to ten files in one request.
const BATCH = 10;

const paint = (table, lines) => {
  for (const row of table.querySelectorAll(".added, .removed, .context")) {
    const html = lines[`${row.cells[0].textContent}:${row.cells[1].textContent}`];
    // The server has escaped the text, as it did for the page.
    if (html !== undefined) row.cells[2].innerHTML = html;
  }
  delete table.dataset.uncoloured;
};

for (const diff of document.querySelectorAll("[data-colours]")) {
  const waiting = new Set();
  let isAsking = false;

  const ask = async () => {
    if (isAsking || !waiting.size) return;
    isAsking = true;
    const tables = [...waiting].slice(0, BATCH);
    const address = new URL(diff.dataset.colours, location.href);
    for (const table of tables) {
      waiting.delete(table);
      observer.unobserve(table);
      address.searchParams.append("file", table.dataset.uncoloured);
    }
    // Without an answer the lines stay readable, only without colours.
    const files = await fetch(address).then((response) => response.json()).catch(() => ({}));
    const late = tables.filter((table) => !files[table.dataset.uncoloured]);
    for (const table of tables) {
      if (!late.includes(table)) paint(table, files[table.dataset.uncoloured]);
      // The server ran out of time after some of the files, so the others get another turn.
      else if (late.length < tables.length) observer.observe(table);
    }
    isAsking = false;
    ask();
  };

  const observer = new IntersectionObserver(
    (entries) => {
      for (const entry of entries) {
        if (entry.isIntersecting) waiting.add(entry.target);
        else waiting.delete(entry.target);
      }
      ask();
    },
    { rootMargin: "2000px 0px" },
  );
  diff.querySelectorAll("[data-uncoloured]").forEach((table) => observer.observe(table));
}
