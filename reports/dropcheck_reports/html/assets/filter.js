// Filters the matrix by state and by text, and keeps the filter in the address.
const grid = document.querySelector(".grid");
const filters = document.getElementById("filters");
const SHOWN = {
  all: "*",
  failures: ".crash, .error, .fail, .known",
  unexpected: ".crash, .error, .fail",
  changed: ".changed",
};

function indexGrid() {
  const frameworks = [...grid.querySelectorAll(".frameworks th")];
  const columns = [...grid.querySelectorAll(".targets th")].map((header) => {
    const framework = frameworks[header.dataset.group];
    return { header, framework, text: `${framework.textContent} ${header.textContent}` };
  });
  const rows = [...grid.querySelectorAll(".check")].map((element) => {
    const header = element.cells[0];
    const cells = [...element.querySelectorAll("td a")].map((link, index) => {
      const parts = [header.textContent, header.title, columns[index].text, link.dataset.find];
      return { link, text: parts.join(" ").toLowerCase() };
    });
    return { element, cells };
  });
  return { frameworks, columns, rows };
}

function applyFilter({ frameworks, columns, rows }) {
  const words = filters.elements.find.value.toLowerCase().split(/\s+/).filter(Boolean);
  const wanted = SHOWN[filters.elements.show.value];
  // Only text hides a column: a failure says more beside the targets that pass.
  const columnFound = columns.map(() => false);
  for (const { element, cells } of rows) {
    const found = cells.map(({ text }) => words.every((word) => text.includes(word)));
    element.hidden = !cells.some(({ link }, index) => found[index] && link.matches(wanted));
    if (!element.hidden) found.forEach((hit, index) => (columnFound[index] ||= hit));
  }

  const spans = new Map(frameworks.map((framework) => [framework, 0]));
  columns.forEach(({ header, framework }, index) => {
    const hidden = !columnFound[index];
    if (!hidden) spans.set(framework, spans.get(framework) + 1);
    if (header.hidden === hidden) return;
    header.hidden = hidden;
    for (const { cells } of rows) cells[index].link.parentElement.hidden = hidden;
  });
  for (const [framework, span] of spans) {
    framework.hidden = span === 0;
    framework.colSpan = span || 1;
  }
  for (const family of grid.tBodies) {
    family.hidden = !family.querySelector(".check:not([hidden])");
    family.rows[0].cells[1].colSpan = columnFound.filter(Boolean).length || 1;
  }

  const shown = rows.filter(({ element }) => !element.hidden).length;
  grid.hidden = shown === 0;
  document.getElementById("no-match").hidden = shown > 0;
  filters.querySelector("output").value = shown < rows.length ? `${shown} of ${rows.length} checks` : "";
  grid.dispatchEvent(new Event("filtered"));
}

function saveFilter() {
  const address = new URL(location);
  const { find, show } = filters.elements;
  const query = new URLSearchParams();
  if (find.value) query.set("find", find.value);
  if (show.value !== "all") query.set("show", show.value);
  address.search = query;
  try {
    history.replaceState(null, "", address);
  } catch {
    // A sandboxed frame may not change its address. The filter works all the same.
  }
}

if (grid) {
  const index = indexGrid();
  const saved = new URLSearchParams(location.search);
  filters.elements.find.value = saved.get("find") ?? "";
  filters.elements.show.value = saved.get("show") ?? "all";
  filters.hidden = false;
  filters.addEventListener("submit", (event) => event.preventDefault());
  filters.addEventListener("input", () => {
    applyFilter(index);
    saveFilter();
  });
  applyFilter(index);
}
