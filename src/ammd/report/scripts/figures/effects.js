// Estimates with their intervals, and bars in order of size.

const ROW_HEIGHT = 30;
const MOST_ROWS = 20;

// `data.effects[item]` has `rows` of { name, value, low, high, colour, text }, and what a click on one
// `chooses`.
DESCRIBE.effects = (state, width, item) => {
  const { title, axisTitle, ticks, rows: everyRow, chooses, key } = data.effects[item];
  const chosen = chooses ? state[chooses] : null;
  const shown = range(everyRow.length).filter((row) => row < MOST_ROWS || row === chosen);
  const rows = pick(everyRow, shown);
  const { y, left } = rowAxis(
    rows.map((row) => row.name),
    0.45 * width,
    ROW_HEIGHT,
  );
  const trace = {
    mode: "markers",
    x: rows.map((row) => row.value),
    y: range(rows.length),
    customdata: shown,
    text: rows.map((row) => `${wrapped(row.name, 240)}<br>${literal(row.text)}`),
    marker: { size: 9, color: rows.map((row) => row.colour) },
  };
  const place = shown.indexOf(chosen);
  const band = { type: "rect", x0: 0, x1: 1, spans: "x", y0: place - 0.5, y1: place + 0.5 };
  const shapes = [
    ...(place < 0
      ? []
      : [{ ...band, fillcolor: HIGHLIGHT, opacity: 0.45, line: { width: 0 }, layer: "below" }]),
    rule("vertical", 0),
    ...rows.flatMap((row, at) =>
      lines(
        [
          [
            [row.low, at],
            [row.high, at],
          ],
        ],
        row.colour,
        2,
      ),
    ),
  ];
  const x = { title: axisTitle, range: rangeOf([0, ...rows.flatMap((row) => [row.low, row.high])]) };
  if (ticks) x.ticks = thinned(ticks, x.range, width - left);
  return {
    title,
    left,
    chooses,
    height: ROW_HEIGHT * rows.length,
    panels: [{ x, y, traces: [trace, ...openEnds(rows, ticks)], shapes }],
    note: shown.length < everyRow.length ? `The first ${MOST_ROWS} of ${everyRow.length}` : "",
    key: [
      ...(place < 0 ? [] : [{ name: chosenName(chooses, chosen), colour: HIGHLIGHT, glyph: "■" }]),
      ...key,
    ],
  };
};

// An interval that reaches the last tick goes on beyond it, and ends in an arrow.
function openEnds(rows, ticks) {
  if (!ticks) return [];
  const ends = [
    ["low", ticks[0][0], "triangle-left"],
    ["high", ticks.at(-1)[0], "triangle-right"],
  ];
  return ends.map(([end, limit, symbol]) => {
    const open = range(rows.length).filter((row) => rows[row][end] === limit);
    const marker = { symbol, size: 9, color: open.map((row) => rows[row].colour) };
    return { mode: "markers", x: open.map(() => limit), y: open, marker, hoverinfo: "skip" };
  });
}

// Of ticks at even steps, as many as have room, always with the one at 0.
function thinned(ticks, [low, high], length) {
  const stride = Math.ceil((40 * (high - low)) / length);
  return ticks.filter(([place]) => place % stride === 0);
}

DESCRIBE.ranking = (state, width) => {
  const { title, names, shares } = data.ranking;
  const { y, left } = rowAxis(names, 0.4 * width, 18);
  const trace = {
    type: "bar",
    orientation: "h",
    x: shares,
    y: range(names.length),
    marker: { color: BLUE },
    hoverinfo: "x",
  };
  const panel = { x: { title: "Share of the difference (%)", rangemode: "tozero" }, y, traces: [trace] };
  return { title, left, height: 18 * names.length, panels: [panel] };
};
