// A small chart of one score by layer, for a few models.
const CURVE_KEY = "Bands are 95% intervals, a level line is a model with one layer, and a dashed line is the noise ceiling.";

function ticks(low, high) {
  const rough = (high - low) / 6;
  const step = [1, 2, 5, 10].map((times) => times * 10 ** Math.floor(Math.log10(rough))).find((each) => each >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => Number(((first + n) * step).toPrecision(6)));
}

/** With `numbered`, the axis has the first model's layers, and a dot marks its best. */
function curvePanel(grid, at, models, { numbered = false } = {}) {
  const { column } = grid.measures[at];
  const pointsOf = (model) => grid.curves[grid.models.indexOf(model)][at].map(([layer, depth, value, margin]) => ({ layer, depth, value, margin }));
  if (!(numbered ? models.slice(0, 1) : models).some((model) => pointsOf(model).length > 1)) return null;
  const spanning = (points) => (points[0]?.layer === "static" ? [0, 1].map((depth) => ({ ...points[0], depth })) : points);
  const curves = models.map((model) => [data.models[model], spanning(pointsOf(model))]).filter(([, points]) => points.length > 1);
  const ceilings = grid.foot.map((texts) => parseFloat(texts[column])).filter((value) => !isNaN(value));
  const extremes = curves.flatMap(([, points]) => points.flatMap(({ value, margin }) => [value - margin, value + margin])).concat(ceilings);
  const pad = (Math.max(...extremes) - Math.min(...extremes)) / 20 || 0.01;
  const [low, high] = [Math.min(...extremes) - pad, Math.max(...extremes) + pad];
  const x = (depth) => (34 + 128 * depth).toFixed(1);
  const y = (value) => (110 - (104 * (value - low)) / (high - low)).toFixed(1);
  const through = (points, side) => points.map(({ depth, value, margin }) => `${x(depth)},${y(value + side * margin)}`).join(" ");
  const level = (value, kind) => svg("line", { class: kind, x1: x(0), x2: x(1), y1: y(value), y2: y(value) });
  const [first, own] = curves[0];
  const labels = numbered
    ? own.filter((_, n) => n % Math.ceil(own.length / 7) === 0).map(({ depth, layer }) => [depth, layer, "middle"])
    : [[0, "first layer", "start"], [1, "last", "end"]];
  const best = numbered && own.find(({ layer }) => layer === grid.layers[grid.models.indexOf(models[0])][at]);
  const drawing = svg("svg", { viewBox: "0 0 170 126", role: "img", "aria-label": `${grid.columns[column]} by layer` },
    ticks(low, high).map((value) => [level(value, "tick"), svg("text", { x: 30, y: y(value), dy: 3.5, "text-anchor": "end" }, value)]),
    labels.map(([depth, text, anchor]) => svg("text", { x: x(depth), y: 123, "text-anchor": anchor }, text)),
    curves.map(([{ colour }, points]) => svg("polygon", { class: "band", fill: colour, points: `${through(points, 1)} ${through(points.toReversed(), -1)}` })),
    curves.map(([{ colour, name }, points]) => svg("polyline", { stroke: colour, points: through(points, 0) }, svg("title", {}, name))),
    best && svg("circle", { cx: x(best.depth), cy: y(best.value), r: 3, fill: first.colour }),
    ceilings.map((value) => level(value, "ceiling")));
  return html("figure", {}, html("figcaption", { class: isMean(grid, at) && "mean" }, grid.columns[column]), drawing);
}
