// Keeps the filter in the address, so that links, Back and Forward all show what it says.
function setUpFilter() {
  const index = indexMatrix();
  let applied = null;
  let sandboxed = false;
  // A word typed letter by letter is one step in the history.
  let typing = false;

  function show(query) {
    setControls(query);
    if (applied !== String(queryOfControls())) applyControls(index);
    applied = String(queryOfControls());
  }

  function go(query, hash, replace = false) {
    const address = Object.assign(new URL(location), { search: query, hash });
    try {
      history[replace ? "replaceState" : "pushState"](null, "", address);
    } catch {
      // A sandboxed frame may not change its address. The filter works all the same.
      sandboxed = true;
    }
    show(query);
    followHash();
  }

  // Sections above may shrink, and the control that is in use should not move.
  function goFrom(control, query, replace) {
    const anchor = control.closest("section");
    const { top } = anchor.getBoundingClientRect();
    go(query, query.size ? "matrix" : "", replace);
    scrollBy(0, anchor.getBoundingClientRect().top - top);
  }

  document.addEventListener("input", ({ target }) => {
    if (pickers.includes(target)) {
      for (const box of pickers) if (box.value === target.value) box.checked = target.checked;
    }
    const inText = target === filters.elements.find;
    goFrom(target, queryOfControls(), typing && inText);
    typing = inText;
  });
  document.addEventListener("click", (event) => {
    const control = event.target.closest("a[href^='?'], [type=reset]");
    if (!control || !isPlain(event) || event.shiftKey) return;
    event.preventDefault();
    typing = false;
    if (!control.href) return goFrom(control, new URLSearchParams());
    go(new URLSearchParams(control.search), control.hash);
    enter(document.querySelector(control.hash));
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || !isPlain(event) || event.target === filters.elements.find) return;
    event.preventDefault();
    if (shown) go(queryOfControls(), "matrix");
    filters.elements.find.focus();
  });
  filters.addEventListener("submit", (event) => event.preventDefault());
  filters.elements.find.addEventListener("change", () => (typing = false));
  addEventListener("popstate", () => {
    typing = false;
    if (!sandboxed) show(new URLSearchParams(location.search));
    followHash();
  });

  for (const control of all(".scripted")) control.hidden = false;
  show(new URLSearchParams(location.search));
  if (applied && ["", "#closed"].includes(location.hash)) enter(grid.closest("section"));
}

// As a plain link would: the next Tab goes on from there.
function enter(section) {
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
}

setUpPanel();
if (grid) {
  setUpGrid();
  setUpFilter();
}
// Before this, the browser may still scroll or move the focus for the address itself.
addEventListener("load", followHash);
