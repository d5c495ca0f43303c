// Tables of models: filtered, sorted and picked from as the query says. Every cell's text comes from _tables/shown.py.
const FIRST_ROWS = 40;
const sought = () => (query().get("find") ?? "").trim().toLowerCase();
const matches = (model) => data.models[model].name.toLowerCase().includes(sought()) && !(data.models[model].control && query().has("nocontrols"));
const isMean = (grid, at) => at < grid.measures.length - grid.tables.length;
/** A long task's name may wrap after an underscore. */
const breakable = (text) => text.split(/(?<=_)/).map((part) => [part, html("wbr")]);

function measureCell(grid, at) {
  const { column, hint } = grid.measures[at];
  return html("th", { scope: "row", class: "model", title: hint || null }, breakable(grid.columns[column]));
}

function modelTable(section, table) {
  const { columns, cells, models, starts = [], measures = [] } = table;
  const chosen = picked();
  const found = [...models.keys()].filter((row) => matches(models[row]));
  if (!found.length) return elsewhere(section, table, found);
  const [, minus, by] = query().get(`${section}.sort`)?.match(/^(-?)(.*)/s) ?? [];
  if (columns.includes(by)) found.sort(comparing(table, by, minus ? -1 : 1));
  const whole = query().has(`${section}.all`) || found.length <= FIRST_ROWS + 10;
  const shown = found.filter((row, at) => whole || at < FIRST_ROWS || data.models[models[row]].control || chosen.includes(models[row]));

  const kind = (at, ...more) =>
    [{ Model: "model", Notes: "notes", Rank: "rank" }[columns[at]], starts.includes(at) && "start", ...more].filter(Boolean).join(" ");
  const headers = columns.map((title, at) => {
    const descending = title === by ? !minus : !["Model", "Notes", "Rank"].includes(title);
    const onclick = () => go({ [`${section}.sort`]: (descending ? "-" : "") + title });
    const sorted = title === by && (minus ? "descending" : "ascending");
    const hint = measures.find(({ column }) => column === at)?.hint || null;
    return html("th", { scope: "col", class: kind(at), "aria-sort": sorted, title: hint },
      html("button", { id: `${section}-sort-${at}`, onclick }, breakable(title)));
  });
  const shades = shading(table);
  const line = (row) =>
    html("tr", { class: data.models[models[row]].control && "control" }, cells[row].map((text, at) =>
      text === null
        ? modelCell(section, table, models[row], chosen)
        : html("td", { class: kind(at, table.best?.[row].includes(at) && "best"), style: shades.get(at)?.(text) }, text)));
  const foot = table.foot?.map((texts) =>
    html("tfoot", {}, html("tr", {}, texts.map((text, at) => html(columns[at] === "Model" ? "th" : "td", { class: kind(at) }, text)))));
  const toggle = () => go({ [`${section}.all`]: whole ? null : "1" });
  return [
    elsewhere(section, table, found),
    scroller(section, html("table", {}, html("thead", {}, html("tr", {}, headers)), html("tbody", {}, shown.map(line)), foot)),
    found.length > FIRST_ROWS + 10 && html("button", { id: `${section}-all`, class: "action", onclick: toggle },
      whole ? `Show the first ${FIRST_ROWS}` : `Show all ${found.length}`),
    downloads(section, table, found),
    table.key && html("p", { class: "about" }, table.key, shades.size > 0 && " Shading runs from 0 to the best of its column."),
    html("p", { class: "about" }, table.about),
  ];
}

/** For each column of a suite's scores, what gives a cell its shade. */
function shading({ starts, measures, cells }) {
  return new Map((starts?.length ? measures : []).map(({ column }) => {
    const top = Math.max(...cells.map((row) => parseFloat(row[column]) || 0));
    return [column, (text) => parseFloat(text) > 0 && `--share: ${(parseFloat(text) / top).toFixed(2)}`];
  }));
}

/** Points to the tables that have the models which were sought and which this one lacks. */
function elsewhere(section, table, found) {
  const lacking = sought() ? [...data.models.keys()].filter((model) => matches(model) && !table.models.includes(model)) : [];
  if (!lacking.length) return !found.length && html("p", {}, "No model matches.");
  if (found.length && section !== "board") return null;
  const having = (tables) => tables.filter((other) => lacking.some((model) => other.models.includes(model)));
  const others = having(data.grids).length ? having(data.grids) : having(data.tables);
  const links = others.slice(0, 4).map((other, at) => {
    const place = other.measures ? (other.between ? "agreement" : "board") : "task";
    const open = () => {
      go({ [place]: other.id, [`${place}.sort`]: null });
      document.getElementById(place).scrollIntoView();
    };
    return [at > 0 && ", ", viewLink({}, { [place]: other.id, find: query().get("find") }, open, other.title)];
  });
  const names = lacking.slice(0, 3).map((model) => data.models[model].name).join(", ") + (lacking.length > 3 ? ` and ${lacking.length - 3} more` : "");
  return html("p", { class: "elsewhere" }, `Not in this table: ${names}.`, links.length > 0 && [" See ", links, "."]);
}

function comparing({ columns, cells, models }, title, sign) {
  const at = columns.indexOf(title);
  if (["Model", "Notes"].includes(title)) {
    const text = (row) => cells[row][at] ?? data.models[models[row]].name;
    return (a, b) => sign * text(a).localeCompare(text(b), "en", { numeric: true });
  }
  return (a, b) => {
    const [x, y] = [a, b].map((row) => parseFloat(cells[row][at]));
    return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y); // a cell without a number is always last
  };
}

function modelCell(section, table, at, chosen) {
  const { name } = data.models[at];
  const others = chosen.includes(at) ? chosen.filter((each) => each !== at) : [...chosen, at];
  const onchange = () => go({ pick: others.map((each) => data.models[each].name) });
  const box = html("input", { type: "checkbox", id: `${section}-pick-${at}`, "aria-label": `Pick ${name}`, checked: chosen.includes(at), onchange });
  const view = { table: table.id, row: name };
  const link = viewLink({ id: `${section}-row-${at}` }, view, () => go(view, { state: OPENED_HERE }), name);
  return html("th", { scope: "row", class: "model" }, html("div", {}, box, swatch(at), link));
}

/** A file has the `rows` that the filters leave, in the order of the screen. */
function downloads(section, table, rows) {
  const save = (suffix) => async () => {
    const texts = (await unpacked(table)).files[suffix].flatMap(([head, all, tail, most]) => {
      const lines = all.length ? rows.map((row) => all[row]) : [];
      const step = most ?? (lines.length || 1);
      return Array.from({ length: Math.ceil(lines.length / step) || 1 }, (_, n) => head + lines.slice(n * step, (n + 1) * step).join("") + tail);
    });
    const href = URL.createObjectURL(new Blob(texts));
    html("a", { href, download: `${table.id}.${suffix}` }).click();
  };
  return Object.entries({ csv: "CSV", tex: "LaTeX", md: "Markdown" }).map(([suffix, label]) =>
    html("button", { id: `${section}-${suffix}`, class: "action", onclick: save(suffix) }, `Download ${label}`));
}
