// The picked models side by side: paired differences, and curves by layer.
const UNIT = 1e-5;
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const fixed = (value, sign = "") => (Math.abs(value) < 5e-4 ? "0.000" : (value > 0 ? sign : "") + value.toFixed(3));

/**
 * Two sums of weighted terms on the references that both met, and half the 95% interval of their difference.
 * It mirrors _results/paired.py. `narrowed` says whether either sum lost a reference.
 */
function paired(mine, theirs, weights) {
  const [gaps, scores] = [new Map(), [0, 0]];
  let narrowed = false;
  for (const [at, weight] of weights.entries()) {
    if (!weight) continue;
    if (!mine[at] || !theirs[at]) return null;
    for (const [[halves, parts], [, rival], side] of [[mine[at], theirs[at], 0], [theirs[at], mine[at], 1]]) {
      const shared = Object.keys(parts).filter((name) => !name || name in rival || "" in rival).map((name) => parts[name]);
      if (!shared.length) return null;
      narrowed ||= shared.length < Object.keys(parts).length;
      const [own, ...splits] = shared[0].map((_, n) => (weight * UNIT * sum(shared.map((part) => part[n] ?? NaN))) / shared.length);
      const name = `${halves} ${splits.length}`;
      gaps.set(name, splits.map((gap, n) => (side ? -gap : gap) + (gaps.get(name)?.[n] ?? 0)));
      scores[side] += own;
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
  return { scores, narrowed, margin: variance === 0 ? 0 : (low + (high - low) * (freedom % 1)) * Math.sqrt(variance) };
}

function differenceTable(grid, models) {
  const [base, ...others] = models.map((model) => grid.models.indexOf(model));
  const line = ({ column, weights }, at) => {
    const shown = (row) => grid.cells[row][column];
    const pairs = others.map((row) => ![shown(row), shown(base)].includes("-") && paired(grid.terms[row], grid.terms[base], weights));
    // Beside a difference stand the two scores that it is made of, which are not the board's if a reference is left out.
    const compared = (pair, side, row) => (pair?.narrowed ? fixed(pair.scores[side]) : shown(row));
    const bases = new Set(pairs.filter(Boolean).map((pair) => compared(pair, 1, base)));
    const ofBase = bases.size === 1 ? [...bases][0] : shown(base);
    const cell = (row, n) => {
      const pair = pairs[n];
      if (!pair) return html("td", {}, shown(row));
      const [lead, against] = [pair.scores[0] - pair.scores[1], compared(pair, 1, base)];
      const margin = isNaN(pair.margin) ? "" : ` \u00b1 ${fixed(pair.margin)}`;
      return html("td", {}, compared(pair, 0, row), against !== ofBase && ` against ${against}`,
        html("small", { class: Math.abs(lead) > pair.margin && "clear" }, fixed(lead, "+") + margin));
    };
    return html("tr", { class: isMean(grid, at) && "mean" }, measureCell(grid, at), html("td", {}, ofBase), others.map(cell));
  };
  const names = models.map((model) => html("th", { scope: "col" }, swatch(model), data.models[model].name));
  return scroller("pair", html("table", { id: "differences" },
    html("thead", {}, html("tr", {}, html("th", { class: "model" }), names)), html("tbody", {}, grid.measures.map(line))));
}

function sideBySide(grid) {
  const chosen = picked().filter((model) => grid.models.includes(model));
  const models = chosen.length ? chosen : grid.models.slice(0, 3);
  const absent = picked().filter((model) => !chosen.includes(model)).map((model) => data.models[model].name);
  const panels = grid.measures.map((_, at) => curvePanel(grid, at, models)).filter(Boolean);
  return [
    html("p", { class: "about" },
      !chosen.length && "These are the first rows. Tick models in any table to compare them. ",
      absent.length > 0 && `No score here: ${absent.join(", ")}. `,
      models.length > 1 && `With each score is its difference from ${data.models[models[0]].name}, paired on the same items, with a 95% margin. Bold is beyond it.`,
      models.length > 1 && grid.between && " Two models are scored here on the references that neither is, so a score can differ from the board's."),
    picked().length > 0 && html("button", { id: "clear", class: "action", onclick: () => go({ pick: null }) }, "Clear the selection"),
    differenceTable(grid, models),
    panels.length > 0 && [
      html("h3", {}, "By layer"),
      html("p", { class: "about legend" }, models.map((model) => html("span", {}, swatch(model), data.models[model].name)), CURVE_KEY),
      html("div", { id: "curves", class: "curves" }, panels),
    ],
  ];
}
