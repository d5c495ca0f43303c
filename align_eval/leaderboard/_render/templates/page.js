const form = document.getElementById("filters");
const all = (root, selector) => [...root.querySelectorAll(selector)];
const noneShown = (elements) => elements.every((element) => element.hidden);

function filter() {
  const { model, task, protocol, controls } = form.elements;
  const part = model.value.trim().toLowerCase();
  for (const row of all(document, "tbody tr")) {
    const unwanted = !controls.checked && row.classList.contains("control");
    row.hidden = unwanted || !row.dataset.model.toLowerCase().includes(part);
  }
  for (const table of all(document, "article")) {
    const own = table.dataset.protocol;
    table.hidden = Boolean(protocol.value && own && own !== protocol.value) || noneShown(all(table, "tbody tr"));
  }
  const sections = all(document, "section");
  for (const section of sections) {
    section.hidden = Boolean(task.value && section.dataset.task !== task.value) || noneShown(all(section, "article"));
  }
  document.getElementById("nothing").hidden = !noneShown(sections);
}

function sort(header) {
  const table = header.closest("table");
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of all(table, "thead th")) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = (one, other) => {
    const [a, b] = [one, other].map((row) => row.cells[header.cellIndex]);
    if (!("number" in a.dataset)) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    const [x, y] = [a.dataset.number, b.dataset.number];
    // A cell without a number comes last in both directions.
    return x && y ? sign * (x - y) : !x - !y;
  };
  table.tBodies[0].append(...all(table, "tbody tr").sort(compare));
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("pageshow", filter); // the browser may have restored the form
addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelector("aside:target .close")?.click();
});
for (const header of all(document, "thead th")) header.addEventListener("click", () => sort(header));
