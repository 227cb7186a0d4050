// Opens and closes cells, and moves through the matrix by keyboard.
// The scripts are joined into one module; `grid` and `filters` are from filter.js.
const VISIBLE_CELL = ".check:not([hidden]) td:not([hidden]) a";
let tabStop = null;
let opener = null;

// The whole matrix is one stop for Tab; the arrow keys move within it.
function setTabStop(link) {
  if (tabStop) tabStop.tabIndex = -1;
  tabStop = link;
  if (link) link.tabIndex = 0;
}

function neighbour(link, key) {
  const inRow = [...link.closest("tr").querySelectorAll("td:not([hidden]) a")];
  const inColumn = [...grid.querySelectorAll(".check:not([hidden])")].map(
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

// Headers can stick to the window only when the frame has nothing to scroll sideways.
function fitFrame() {
  const frame = grid.parentElement;
  frame.classList.toggle("fits", grid.offsetWidth <= frame.offsetWidth);
}

function reveal(cell) {
  (grid.closest(".frame:not(.fits)") ?? grid.closest("section")).scrollIntoView();
  cell.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// The detail goes to whichever side leaves its cell in view.
function dock(detail, cell) {
  const { left, right } = cell.getBoundingClientRect();
  const covered = right > document.documentElement.clientWidth - detail.offsetWidth;
  detail.classList.toggle("left", opener === cell && covered && left > detail.offsetWidth);
}

function addCopyButton(replay) {
  const command = replay.querySelector("pre");
  const button = Object.assign(document.createElement("button"), { textContent: "Copy" });
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(command.textContent);
      button.textContent = "Copied";
    } catch {
      // Pages served over plain HTTP have no clipboard.
      getSelection().selectAllChildren(command);
      button.textContent = "Selected: copy it now";
    }
  });
  replay.append(button);
}

function unpack(detail) {
  const packed = detail.querySelector("noscript");
  if (!packed) return;
  // This is the page's own markup, escaped when it was built.
  detail.innerHTML = packed.textContent;
  detail.tabIndex = -1;
  detail.setAttribute("aria-label", detail.querySelector("h2").textContent);
  detail.querySelectorAll(".replay").forEach(addCopyButton);
}

// `torch/mask.rate` still leads somewhere after a second torch column has joined the page.
function namesake(id) {
  const cut = id.lastIndexOf("/");
  const [target, check] = [`${id.slice(0, cut)}@`, id.slice(cut)].map(CSS.escape);
  return cut > 0 && document.querySelector(`.detail[id^="${target}"][id$="${check}"]`);
}

function followAddress() {
  grid.querySelector("[aria-current]")?.removeAttribute("aria-current");
  const id = location.hash.slice(1);
  const detail = document.querySelector(".detail:target") ?? document.getElementById(id);
  if (!detail?.matches(".detail")) {
    const other = namesake(id);
    if (other) location.replace(`#${other.id}`);
    else if (id === "closed" || !id) opener?.focus({ preventScroll: true });
    return;
  }
  const cell = grid.querySelector(`a[href="#${CSS.escape(detail.id)}"]`);
  cell.setAttribute("aria-current", "true");
  if (cell.matches(VISIBLE_CELL)) setTabStop(cell);
  if (opener?.hash !== cell.hash) {
    opener = cell;
    reveal(cell);
  }
  unpack(detail);
  dock(detail, cell);
  detail.focus({ preventScroll: true });
}

function onKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const next = event.target.matches(".check a") && neighbour(event.target, event.key);
  if (next) {
    setTabStop(next);
    next.focus();
  } else if (event.key === "Escape" && document.querySelector(".detail:target")) {
    location.hash = "closed";
  } else if (event.key === "/" && event.target !== filters.elements.find) {
    filters.elements.find.focus();
  } else {
    return;
  }
  event.preventDefault();
}

if (grid) {
  const resetTabStop = () => setTabStop(grid.querySelector(VISIBLE_CELL));
  for (const link of grid.querySelectorAll(".check a")) link.tabIndex = -1;
  resetTabStop();
  fitFrame();
  grid.addEventListener("filtered", resetTabStop);
  grid.addEventListener("filtered", fitFrame);
  addEventListener("resize", fitFrame);
  document.querySelector("main").addEventListener("click", (event) => {
    opener = event.target.closest("a") ?? opener;
  });
  document.addEventListener("keydown", onKey);
  addEventListener("hashchange", followAddress);
  // Before this, the browser may not have applied `:target`.
  addEventListener("load", followAddress);
}
