// Tables of models: filtered, sorted and picked from as the query says.
const FIRST_ROWS = 25;

/** `rows` have a `model` and `cells`, with null where the model's name goes. `linked` is whose rows the names open. */
function modelTable(name, columns, rows, { linked, foot, starts = [] }) {
  const state = query();
  const [part, chosen] = [(state.get("find") ?? "").trim().toLowerCase(), picked()];
  const found = rows.filter(({ model }) => {
    const { name, control } = data.models[model];
    return name.toLowerCase().includes(part) && !(control && state.has("nocontrols"));
  });
  const [, minus, by] = state.get(`${name}.sort`)?.match(/^(-?)(.*)/s) ?? [];
  if (columns.includes(by)) found.sort(comparing(columns.indexOf(by), by, minus ? -1 : 1));
  const whole = state.has(`${name}.all`) || found.length <= FIRST_ROWS + 5;
  const shown = found.filter(({ model }, at) => whole || at < FIRST_ROWS || data.models[model].control || chosen.includes(model));

  const kind = (at) => [{ Model: "model", Notes: "notes", Rank: "rank" }[columns[at]], starts.includes(at) && "start"].filter(Boolean).join(" ");
  const headers = columns.map((title, at) => {
    const descending = title === by ? !minus : !["Model", "Notes", "Rank"].includes(title);
    const onclick = () => go({ [`${name}.sort`]: (descending ? "-" : "") + title });
    const sorted = title === by && (minus ? "descending" : "ascending");
    return html("th", { scope: "col", class: kind(at), "aria-sort": sorted }, html("button", { id: `${name}-sort-${at}`, onclick }, title));
  });
  const line = ({ model, cells }) =>
    html("tr", { class: data.models[model].control && "control" }, cells.map((text, at) =>
      text === null ? modelCell(name, model, chosen, linked) : html("td", { class: kind(at) }, text)));
  const last = foot && html("tfoot", {}, html("tr", {}, foot.map((text, at) =>
    html(columns[at] === "Model" ? "th" : "td", { class: kind(at) }, text))));
  const table = html("table", {}, html("thead", {}, html("tr", {}, headers)), html("tbody", {}, shown.map(line)), last);
  const toggle = () => go({ [`${name}.all`]: whole ? null : "1" });
  return [
    html("div", { class: "scroll", id: `${name}-scroll`, tabindex: 0 }, table),
    !found.length && html("p", {}, "No model matches."),
    found.length > FIRST_ROWS + 5 && html("button", { id: `${name}-all`, class: "action", onclick: toggle },
      whole ? `Show the first ${FIRST_ROWS}` : `Show all ${found.length}`),
  ];
}

function comparing(at, title, sign) {
  if (["Model", "Notes"].includes(title)) {
    const text = (row) => row.cells[at] ?? data.models[row.model].name;
    return (a, b) => sign * text(a).localeCompare(text(b), "en", { numeric: true });
  }
  return (a, b) => {
    const [x, y] = [a, b].map((row) => parseFloat(row.cells[at]));
    return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y); // a cell without a number is always last
  };
}

function modelCell(section, at, chosen, linked) {
  const { name } = data.models[at];
  const others = chosen.includes(at) ? chosen.filter((each) => each !== at) : [...chosen, at];
  const onchange = () => go({ pick: others.map((each) => data.models[each].name) });
  const box = html("input", { type: "checkbox", id: `${section}-pick-${at}`, "aria-label": `Pick ${name}`, checked: chosen.includes(at), onchange });
  const row = { table: linked(at), row: name };
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(row);
  };
  const link = html("a", { id: `${section}-row-${at}`, href: `?${new URLSearchParams(row)}`, title: name, onclick }, name);
  return html("th", { scope: "row", class: "model" }, html("div", {}, box, swatch(at), link));
}

function downloads(section, source) {
  const save = (suffix) => async () => {
    const href = URL.createObjectURL(new Blob([(await unpacked(source))[suffix]]));
    html("a", { href, download: `${source.id}.${suffix}` }).click();
  };
  return Object.entries({ csv: "CSV", tex: "LaTeX" }).map(([suffix, label]) =>
    html("button", { id: `${section}-${suffix}`, class: "action", onclick: save(suffix) }, `Download ${label}`));
}

function tableRows(table) {
  const at = table.columns.indexOf("Model");
  return table.models.map((model, row) => ({ model, cells: table.cells[row].toSpliced(at, 0, null) }));
}

function fullTable(section, table) {
  const drawn = modelTable(section, table.columns, tableRows(table), { linked: () => table.id });
  return [drawn, downloads(section, table), html("p", { class: "about" }, table.about)];
}

/** A suite's rank, overall score and domains, then its tasks; or tasks alone. */
function gridTable(section, grid) {
  const overall = grid.ranked && byId(data.tables, grid.id);
  const own = overall && tableRows(overall);
  const means = grid.measures.length - grid.tables.length;
  const titles = grid.measures.map(([title], at) => title + (grid.lower[at - means] ? " (lower is better)" : ""));
  const last = ["Below ceiling", "Notes"].filter((title) => overall && overall.columns.includes(title));
  const arranged = (name, [first, ...rest], cell) =>
    overall ? [cell("Rank"), name, first, cell("95% interval"), ...rest, ...last.map(cell)] : [name, first, ...rest];
  const rows = grid.models.map((model, at) => ({
    model,
    cells: arranged(null, grid.cells[at], (title) => own[at].cells[overall.columns.indexOf(title)] ?? ""),
  }));
  const foot = grid.ceilings.some((text) => text !== "-") && arranged("Noise ceiling", grid.ceilings, () => "");
  const linked = (model) => (overall ? grid.id : grid.tables.find((id) => byId(data.tables, id).models.includes(model)));
  const drawn = modelTable(section, arranged("Model", titles, (title) => title), rows, { linked, foot, starts: overall ? [4, means + 3] : [] });
  const scale = overall ? " Task columns are on the same scale, and n/a counts as 0." : "";
  return [drawn, downloads(section, grid), html("p", { class: "about" }, grid.about + scale)];
}
