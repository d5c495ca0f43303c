// The picked models side by side: paired differences, and curves by layer.
const UNIT = 1e-5;
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const fixed = (value, sign = "") => (Math.abs(value) < 5e-4 ? "0.000" : (value > 0 ? sign : "") + value.toFixed(3));

/** `mine` minus `theirs` over weighted terms, with half its 95% interval. It mirrors _tables/ranking.py. */
function paired(mine, theirs, weights) {
  const gaps = new Map();
  let value = 0;
  for (const [at, weight] of weights.entries()) {
    if (!weight) continue;
    for (const [[halves, parts], [, rival], sign] of [[mine[at], theirs[at], 1], [theirs[at], mine[at], -1]]) {
      const shared = Object.keys(parts).filter((name) => !name || name in rival || "" in rival).map((name) => parts[name]);
      if (!shared.length) return null;
      const [own, ...splits] = shared[0].map((_, n) => (sign * weight * UNIT * sum(shared.map((part) => part[n] ?? NaN))) / shared.length);
      const name = `${halves} ${splits.length}`;
      gaps.set(name, splits.map((gap, n) => gap + (gaps.get(name)?.[n] ?? 0)));
      value += own;
    }
  }
  let [variance, spread] = [0, 0];
  for (const splits of gaps.values()) {
    const known = splits.filter((gap) => !isNaN(gap));
    const share = 2 * known.length < splits.length ? NaN : sum(known.map((gap) => gap ** 2)) / known.length / 4;
    variance += share;
    spread += share ** 2 / known.length;
  }
  const freedom = Math.min(Math.max(variance ** 2 / spread, 1), data.quantiles.length - 1);
  const [low, high] = data.quantiles.slice(Math.floor(freedom) - 1);
  return { value, margin: variance === 0 ? 0 : (low + (high - low) * (freedom % 1)) * Math.sqrt(variance) };
}

function differenceTable(grid, models) {
  const [base, ...others] = models.map((model) => grid.models.indexOf(model));
  const line = ([title, weights], at) => {
    const cell = (row) => {
      const known = row !== base && [row, base].every((each) => grid.cells[each][at] !== "-");
      const found = known && paired(grid.terms[row], grid.terms[base], weights);
      const margin = found && !isNaN(found.margin) ? ` \u00b1 ${fixed(found.margin)}` : "";
      const clear = found && Math.abs(found.value) > found.margin;
      return html("td", {}, grid.cells[row][at], found ? html("small", { class: clear && "clear" }, fixed(found.value, "+") + margin) : null);
    };
    return html("tr", { class: at < grid.measures.length - grid.tables.length && "mean" },
      html("th", { scope: "row", class: "model" }, title), [base, ...others].map(cell));
  };
  const names = models.map((model) => html("th", { scope: "col" }, swatch(model), data.models[model].name));
  return html("div", { class: "scroll", id: "pair-scroll", tabindex: 0 },
    html("table", { id: "differences" }, html("thead", {}, html("tr", {}, html("th", { class: "model" }), names)),
      html("tbody", {}, grid.measures.map(line))));
}

function ticks(low, high) {
  const rough = (high - low) / 6;
  const step = [1, 2, 5, 10].map((times) => times * 10 ** Math.floor(Math.log10(rough))).find((each) => each >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => Number(((first + n) * step).toPrecision(6)));
}

function curvePanel(label, table, models) {
  const curves = models.map((model) => [model, table.curves[table.models.indexOf(model)] ?? []]).filter(([, points]) => points.length > 1);
  if (!curves.some(([, points]) => points.length > 2 || points[0][1] !== points[1][1])) return null;
  const extremes = curves.flatMap(([, points]) => points.flatMap(([, value, margin]) => [value - margin, value + margin])).concat(table.ceiling ?? []);
  const pad = (Math.max(...extremes) - Math.min(...extremes)) / 20 || 0.01;
  const [low, high] = [Math.min(...extremes) - pad, Math.max(...extremes) + pad];
  const x = (depth) => (34 + 178 * depth).toFixed(1);
  const y = (value) => (140 - (134 * (value - low)) / (high - low)).toFixed(1);
  const through = (points, side) => points.map(([depth, value, margin]) => `${x(depth)},${y(value + side * margin)}`).join(" ");
  const level = (value, kind) => svg("line", { class: kind, x1: x(0), x2: x(1), y1: y(value), y2: y(value) });
  const drawing = svg("svg", { viewBox: "0 0 220 158", role: "img", "aria-label": `${label} by layer` },
    ticks(low, high).map((value) => [level(value, "tick"), svg("text", { x: 30, y: y(value), dy: 4, "text-anchor": "end" }, value)]),
    Object.entries({ start: "first layer", end: "last" }).map(([anchor, text], at) => svg("text", { x: x(at), y: 154, "text-anchor": anchor }, text)),
    curves.map(([model, points]) => svg("polygon", { class: "band", fill: data.models[model].colour, points: `${through(points, 1)} ${through(points.toReversed(), -1)}` })),
    curves.map(([model, points]) => svg("polyline", { stroke: data.models[model].colour, points: through(points, 0) }, svg("title", {}, data.models[model].name))),
    table.ceiling !== null && level(table.ceiling, "ceiling"));
  return html("figure", {}, html("figcaption", {}, label, !label.includes(table.scale) && html("small", {}, ` ${table.scale}`)), drawing);
}

function sideBySide(grid) {
  const chosen = picked().filter((model) => grid.models.includes(model));
  const models = chosen.length ? chosen : grid.models.slice(0, 3);
  const absent = picked().filter((model) => !chosen.includes(model)).map((model) => data.models[model].name);
  const labels = grid.measures.slice(-grid.tables.length).map(([title]) => title);
  const panels = grid.tables.map((id, at) => curvePanel(labels[at], byId(data.tables, id), models)).filter(Boolean);
  return [
    html("p", { class: "about" },
      !chosen.length && "These are the first rows. Tick models in any table to compare them. ",
      absent.length > 0 && `No score here: ${absent.join(", ")}. `,
      models.length > 1 && `With each score is its difference from ${data.models[models[0]].name}, paired on the same items, with a 95% margin. Bold is beyond it.`),
    picked().length > 0 && html("button", { id: "clear", class: "action", onclick: () => go({ pick: null }) }, "Clear the selection"),
    differenceTable(grid, models),
    panels.length > 0 && [
      html("h3", {}, "By layer"),
      html("p", { class: "about legend" }, models.map((model) => html("span", {}, swatch(model), data.models[model].name)),
        "Bands are 95% intervals, and a dashed line is the noise ceiling."),
      html("div", { id: "curves" }, panels),
    ],
  ];
}
