// Draws each section from the query, and keeps the query in step with the controls.
const filters = document.getElementById("filters").elements;

function gridSection(name, grids, unscored) {
  const options = [...grids, ...unscored];
  if (!options.length) return null;
  const [chosen, menu] = choice(name, "Table", options);
  return [menu, modelTable(name, chosen)];
}

const sections = {
  board: () => gridSection("board", ...among(false)),
  agreement: () => gridSection("agreement", ...among(true)),
  pair() {
    if (!data.grids.length) return null;
    const first = byId(data.grids, query().get("board")) ?? data.grids[0];
    const [grid, menu] = choice("pair", "On", [...new Set([first, ...data.grids])]);
    return [menu, sideBySide(grid)];
  },
  task() {
    const [table, menu] = choice("task", "Table", data.tables.toSorted((a, b) => a.suite - b.suite));
    return [menu, modelTable("task", table)];
  },
  figure() {
    if (!data.figures.length) return null;
    const [figure, menu] = choice("figure", "Figure", data.figures);
    const links = data.files ? ["svg", "pdf"].map((form) => [" ", html("a", { href: `figures/${encodeURIComponent(figure.id)}.${form}` }, form.toUpperCase())]) : [];
    const faded = picked().length > 0 && " Models that are not picked are faded.";
    return [menu, html("figure", {}, scroller("figure", drawing(figure)), html("figcaption", { class: "about" }, figure.caption, faded, links))];
  },
};

function among(between) {
  const unscored = data.unscored.map((id) => byId(data.tables, id));
  return [data.grids, unscored].map((some) => some.filter((each) => each.between === between));
}

function drawing(figure) {
  figure.holder ??= html("div", { class: "drawing", role: "img", "aria-label": figure.title });
  figure.loaded ??= unpacked(figure).then((text) => figure.holder.append(new DOMParser().parseFromString(text, "image/svg+xml").documentElement));
  figure.loaded.then(() => {
    const chosen = picked();
    for (const mark of figure.holder.querySelectorAll("[id^=model-]")) {
      mark.classList.toggle("faded", chosen.length > 0 && !chosen.includes(Number(mark.id.split("-")[1])));
    }
  });
  return figure.holder;
}

let drawn, drawnApartFromSearch;

/** A model's view leaves the page behind it alone, so that focus can return to the link that opened it. */
function draw() {
  const view = linkTo({ table: null, row: null });
  if (view !== drawn) {
    const apartFromSearch = linkTo({ table: null, row: null, find: null });
    const isSearch = apartFromSearch === drawnApartFromSearch;
    [drawn, drawnApartFromSearch] = [view, apartFromSearch];
    const focused = document.activeElement.id;
    const scrolled = [...document.querySelectorAll("main .scroll")].map((each) => [each.id, each.scrollLeft, each.scrollTop]);
    for (const [name, contents] of Object.entries(sections)) {
      if (isSearch && ["pair", "figure"].includes(name)) continue;
      const [section, found] = [document.getElementById(name), contents()];
      section.hidden = !found;
      document.querySelector(`nav [href="#${name}"]`).hidden = !found;
      section.lastElementChild.replaceWith(html("div", {}, ...(found ?? [])));
    }
    for (const [id, ...offsets] of scrolled) document.getElementById(id)?.scrollTo(...offsets);
    document.getElementById(focused)?.focus({ preventScroll: true });
    filters.find.value = query().get("find") ?? "";
    filters.controls.checked = !query().has("nocontrols");
    document.getElementById("picked").textContent = picked().length ? `Compare ${picked().length} picked` : "Side by side";
  }
  drawModelView();
}

// One step back undoes a whole search, and not its last letter.
filters.find.addEventListener("input", ({ target }) => go({ find: target.value || null }, { replace: query().has("find") && target.value }));
filters.controls.addEventListener("change", ({ target }) => go({ nocontrols: target.checked ? null : "1" }));
filters.find.form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("popstate", draw);
document.querySelector("main").hidden = false;
draw();
