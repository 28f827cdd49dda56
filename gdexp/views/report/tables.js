// Sorting and copying tables. Python has ranked the cells, and made their text safe to paste.

function sortBy(heading) {
  const table = heading.closest("table"), sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  // Each row has a tbody of its own, with its remark. An empty cell has no rank, and goes last.
  const rows = [...table.tBodies].map(body => [JSON.parse(body.dataset.ranks)[heading.cellIndex], body]);
  rows.sort(([a], [b]) => (a === null) - (b === null) || sign * (a - b));
  table.append(...rows.map(([, body]) => body));
}

// Where cells are selected, the clipboard gets one line for each row, with tabs between its cells.
document.addEventListener("copy", event => {
  const selection = getSelection(), isSelected = node => selection.containsNode(node, true);
  const rows = [...document.querySelectorAll("tr:not(.remark)")]
    .map(row => [...row.cells].filter(isSelected)).filter(cells => cells.length);
  const cells = rows.flat();
  const isPartOfCell = cells.length === 1 && String(selection).trim() !== cells[0].textContent;
  const hasProse = [...document.querySelectorAll("h1, h2, figure")].some(isSelected);
  if (!cells.length || isPartOfCell || hasProse) return;
  // A selection that starts in the middle of a row is padded, so that its columns line up.
  const padding = row => "\t".repeat(rows.length > 1 ? row[0].cellIndex : 0);
  const line = row => padding(row) + row.map(cell => cell.dataset.copy ?? cell.textContent).join("\t");
  event.clipboardData.setData("text/plain", rows.map(line).join("\n"));
  event.preventDefault();
});

for (const box of document.querySelectorAll(".table")) {
  for (const heading of box.querySelectorAll("th")) heading.onclick = () => sortBy(heading);
  box.querySelector(".tool").onclick = () => {
    getSelection().selectAllChildren(box.querySelector("table"));
    document.execCommand("copy");
  };
}
