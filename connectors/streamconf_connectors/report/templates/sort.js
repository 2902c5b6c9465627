// A heading's button sorts its table. A cell sorts by its data-value if it has one, else by its text.
const collator = new Intl.Collator(undefined, { numeric: true });

function compare(a, b, sign) {
  if (!("value" in a.dataset)) return sign * collator.compare(a.textContent, b.textContent);
  const [x, y] = [Number(a.dataset.value), Number(b.dataset.value)];
  // A cell without a number goes last in either direction.
  return Number.isNaN(x) - Number.isNaN(y) || sign * (x - y) || 0;
}

for (const button of document.querySelectorAll(".sortable th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const body = heading.closest("table").tBodies[0];
    const cell = (row) => row.cells[heading.cellIndex];
    body.append(...[...body.rows].sort((a, b) => compare(cell(a), cell(b), sign)));
  });
}
