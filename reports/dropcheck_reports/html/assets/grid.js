// Fits the matrix to the window, and moves through it by keyboard.
// The scripts are joined into one module, so each may use what the others declare.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const grid = document.querySelector(".grid");
const VISIBLE_CELL = ".check:not([hidden]) td:not([hidden]) a";
// In pixels: the checks' names, a column with a level heading, and the checks' rules.
const NAMES_WIDTH = 170;
const COLUMN_WIDTH = 84;
const RULES_WIDTH = 520;
let tabStop = null;

// The whole matrix is one stop for Tab; the arrow keys move within it.
function setTabStop(link) {
  if (tabStop) tabStop.tabIndex = -1;
  tabStop = link;
  if (link) link.tabIndex = 0;
}

function neighbour(link, key) {
  const inRow = all("th:not([hidden]) a, td:not([hidden]) a", link.closest("tr"));
  const inColumn = all(".targets, .check:not([hidden])", grid).map(
    (row) => row.cells[link.parentElement.cellIndex].firstElementChild,
  );
  const step = (line, by) => line[line.indexOf(link) + by] ?? link;
  return {
    ArrowLeft: step(inRow, -1),
    ArrowRight: step(inRow, 1),
    ArrowUp: step(inColumn, -1),
    ArrowDown: step(inColumn, 1),
    Home: inRow[0],
    End: inRow.at(-1),
  }[key];
}

function fitGrid() {
  const frame = grid.parentElement;
  const spare = frame.offsetWidth - COLUMN_WIDTH * all(".targets th:not([hidden])", grid).length;
  grid.classList.toggle("dense", spare < NAMES_WIDTH);
  grid.classList.toggle("roomy", spare >= RULES_WIDTH);
  // Headers can stick to the window only when the frame has nothing to scroll sideways.
  frame.classList.toggle("fits", grid.offsetWidth <= frame.offsetWidth);
}

// A browser counts a cell under the sticky headers as visible, and would leave it there.
function bringIntoView(link) {
  const { offsetWidth, offsetHeight } = grid.querySelector(".corner");
  const above = link.closest("thead") ? 0 : offsetHeight;
  link.style.scrollMargin = `${above + 8}px 8px 8px ${offsetWidth + 8}px`;
  link.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function setUpGrid() {
  for (const link of all("a", grid)) link.tabIndex = -1;
  addEventListener("resize", fitGrid);
  // The whole cell opens it, not only its mark.
  grid.addEventListener("click", ({ target }) => target.matches(".check td") && target.firstChild.click());
  grid.addEventListener("focusin", ({ target }) => {
    setTabStop(target);
    // Scrolling under a pointer that is pressed would send its click elsewhere.
    if (target.matches(":focus-visible")) bringIntoView(target);
  });
  grid.addEventListener("keydown", (event) => {
    const next = isPlain(event) && neighbour(event.target, event.key);
    if (!next) return;
    event.preventDefault();
    next.focus({ preventScroll: true });
    bringIntoView(next);
  });
}

function isPlain({ altKey, ctrlKey, metaKey }) {
  return !(altKey || ctrlKey || metaKey);
}
