// Gives each cell its column's heading. On a narrow screen, a row is then a list of named values.
function labelCells(table) {
  const [head, ...rows] = table.rows;
  for (const row of rows) {
    for (const cell of row.querySelectorAll("td")) {
      cell.dataset.label = head.cells[cell.cellIndex].textContent;
    }
  }
  head.classList.add("head");
  table.classList.add("labelled");
  return table;
}

document.querySelectorAll("table").forEach(labelCells);
