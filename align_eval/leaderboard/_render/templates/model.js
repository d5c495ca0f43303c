// One model's view: its scores beside the controls and ceilings, its best layers, its curves and its command.
const dialog = document.querySelector("dialog");
/** Marks a step of the history that a click on this page added, so that closing the view can take the step back. */
const OPENED_HERE = "opened here";

/** The row of the control that scores best on a measure. */
function bestControl(grid, { column, lower }) {
  const score = (row) => (lower ? -1 : 1) * parseFloat(grid.cells[row][column]);
  const controls = [...grid.models.keys()].filter((row) => data.models[grid.models[row]].control && !isNaN(score(row)));
  return controls.toSorted((a, b) => score(b) - score(a))[0];
}

function scoreTable(grid, row) {
  const lines = grid.measures.map((measure, at) => {
    const [control, layer] = [bestControl(grid, measure), grid.layers[row][at]];
    const [score, margin] = [grid.cells[row][measure.column], grid.margins[row][at]];
    const there = grid.curves[row][at].find(([own]) => own === layer && own !== "static");
    const ofControl = grid.cells[control]?.[measure.column] ?? "-";
    const ceiling = grid.foot[0]?.[measure.column] ?? "-";
    const place = (kind, text) => !isNaN(parseFloat(text)) && html("i", { class: kind, style: `--at: ${Math.max(0, parseFloat(text))}` });
    return html("tr", { class: isMean(grid, at) && "mean" }, measureCell(grid, at),
      html("td", {}, score, html("small", {}, margin > 0 && score !== "-" && ` \u00b1 ${fixed(margin)}`)),
      grid.starts.length > 0 && html("td", { class: "gauge", "aria-hidden": "true" },
        html("div", {}, place("own", score), place("of-control", ofControl), place("top", ceiling))),
      html("td", { class: "notes" }, ofControl, control !== undefined && html("small", {}, ` ${data.models[grid.models[control]].name}`)),
      html("td", {}, ceiling),
      html("td", {}, layer ?? "-"),
      html("td", {}, there ? fixed(there[2]) : "-"));
  });
  const heading = (title, kind) => html("th", { scope: "col", class: kind }, title);
  const headings = [heading("", "model"), heading("Score"), grid.starts.length > 0 && heading("From 0 to 1", "gauge"),
    heading("Best control", "notes"), ["Noise ceiling", "Best layer", "Score there"].map((title) => heading(title))];
  return scroller("view", html("table", { id: "scores", style: `--own: ${data.models[grid.models[row]].colour}` },
    html("thead", {}, html("tr", {}, headings)), html("tbody", {}, lines)));
}

/** The row's rank, score and notes in a sentence. */
function standing(table, row) {
  const cell = (...titles) => titles.map((title) => table.cells[row][table.columns.indexOf(title)]).find((text) => text && text !== "-");
  const ranked = table.cells.filter((cells) => cells[table.columns.indexOf("Rank")] !== "-").length;
  const [rank, score, layer, notes] = [cell("Rank"), cell("Overall", "Adjusted", "Score"), cell("Layer"), cell("Notes")];
  return html("p", { class: "standing" },
    rank && `It ranks ${rank} of ${ranked} on ${table.title}, with ${score}${layer ? ` at layer ${layer}` : ""}. `, notes && `Notes: ${notes}.`);
}

function scoresOf(grid, row) {
  const about = "Each score is that of the board's table, with its 95% margin. A best layer is chosen on the items that it is scored on, so the score there is biased upward.";
  return [standing(grid, row), scoreTable(grid, row), html("p", { class: "about" }, about)];
}

function curvesOf(grid, model) {
  const panels = grid.measures.map((measure, at) => {
    const control = grid.models[bestControl(grid, measure)];
    return curvePanel(grid, at, [...new Set([model, control ?? model])], { numbered: true });
  }).filter(Boolean);
  return panels.length > 0 && [
    html("h3", {}, "By layer"),
    html("p", { class: "about" }, `A dot marks the best layer. Grey is the best control, at the same relative depth. ${CURVE_KEY}`),
    html("div", { class: "curves" }, panels),
  ];
}

async function drawModelView() {
  const [id, name, address] = [query().get("table"), query().get("row"), location.href];
  const model = data.models.findIndex((each) => each.name === name);
  const [grids, tables] = [data.grids, data.tables].map((some) => some.filter((each) => each.models.includes(model)));
  const clicked = byId(grids, id) ?? byId(tables, id) ?? grids[0] ?? tables[0];
  if (!clicked) return dialog.close();
  const { commands, provenance } = await unpacked(clicked);
  if (location.href !== address) return;
  const row = clicked.models.indexOf(model);
  const grid = grids.find((each) => each === clicked || each.tables.includes(clicked.id));
  const [, menu] = choice("table", "On", [...new Set([clicked, ...grids])], { replace: true, state: history.state });
  const { backend, facts } = data.models[model];
  const meaning = [...document.querySelectorAll("[data-backend]")].find((each) => each.dataset.backend === backend);
  const focused = document.activeElement.id;
  dialog.lastElementChild.replaceWith(html("div", {},
    html("h2", { id: "row-title" }, swatch(model), name),
    html("p", { class: "about" }, facts && `${facts}. `, meaning?.textContent),
    menu,
    grid !== clicked && standing(clicked, row),
    grid && scoresOf(grid, grid.models.indexOf(model)),
    html("h3", {}, `To reproduce its row on ${clicked.title}`),
    html("pre", { id: "command" }, commands[row]),
    html("details", {}, html("summary", {}, "Provenance"), html("pre", { id: "provenance" }, JSON.stringify(provenance[row], null, 1))),
    grid && curvesOf(grid, model)));
  if (dialog.open) return document.getElementById(focused)?.focus();
  dialog.showModal();
  dialog.scrollTo(0, 0);
}

dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close()); // on the backdrop
dialog.addEventListener("close", () => {
  if (dialog.open || !query().has("row")) return;
  if (history.state === OPENED_HERE) history.back();
  else go({ table: null, row: null }, { replace: true });
});
