// Tables of numbers as colours: states, the regions' markers, pairs of samples, and the hits of a screen.

const CELL_HEIGHT = 28;
const LEAST_CELL_WIDTH = 11;
const NAMES_SHARE = 0.3; // of the width, at most

// `data.heatmaps[item]` has `rows` and `columns` of names, `values` from 0 to 1 along its `bar`, and `texts`.
// `starred` lists the significant cells. If it `chooses` a kind of thing, `choices` has one for each cell.
DESCRIBE.heatmap = (state, width, item) => {
  const given = data.heatmaps[item];
  const isCramped = (1 - NAMES_SHARE) * width - BAR_WIDTH < LEAST_CELL_WIDTH * given.columns.length;
  const heatmap = isCramped && given.rows.length < given.columns.length ? transposed(given) : given;
  const { title, note, rows, columns, values, texts, starred, labels, bar, chooses, choices } = heatmap;

  const rowHeight = CELL_HEIGHT * (labels ? 1.6 : rows.length > 16 ? 0.5 : 1);
  const { y, left } = rowAxis(rows, NAMES_SHARE * width, rowHeight);
  const ticks = columns.map((name, place) => [place, name]);
  const across = { range: [-0.5, columns.length - 0.5], ticks, ticklen: 2, showline: false };
  const { x, bottom } = namedAxis(across, width - left - BAR_WIDTH - GAP);
  const heat = {
    type: "heatmap",
    z: values,
    zmin: 0,
    zmax: 1,
    colorscale: colourScale(bar.colours),
    showscale: false,
    text: texts.map((row, up) =>
      row.map((text, at) => [rows[up], columns[at], text].map(literal).join("<br>")),
    ),
    customdata: choices,
    hoverongaps: false,
  };
  const stars = {
    mode: "markers",
    x: starred.map(([, at]) => at),
    y: starred.map(([up]) => up),
    marker: { size: 6, color: INK, line: { color: "white", width: 1 } },
    hoverinfo: "skip",
  };
  const chosen = chooses ? state[chooses] : null;
  const shapes = chosen === null ? [] : framesAround(choices, chosen);
  const key = [
    ...(shapes.length ? [{ name: chosenName(chooses, chosen), glyph: "□" }] : []),
    ...(starred.length ? [{ name: `adjusted p at most ${data.alpha}` }] : []),
  ];
  const panels = [{ x, y, traces: [heat, stars], shapes, annotations: cellLabels(heatmap) }];
  return { title, note, left, bottom, bar, key, chooses, height: rowHeight * rows.length, panels };
};

// They sit below the dots of significance.
function cellLabels({ labels, values }) {
  const colour = (up, at) => (values[up][at] > 0.6 ? "white" : INK);
  return (labels ?? []).flatMap((row, y) =>
    row.flatMap((text, x) => (text ? [{ x, y, text, yshift: -12, font: { color: colour(y, x) } }] : [])),
  );
}

function transposed(heatmap) {
  const turn = (table) => table?.[0].map((_, at) => table.map((row) => row[at]));
  const { rows, columns, values, texts, choices, starred } = heatmap;
  return {
    ...heatmap,
    rows: columns,
    columns: rows,
    values: turn(values),
    texts: turn(texts),
    choices: turn(choices),
    starred: starred.map(([up, at]) => [at, up]),
  };
}

// One frame around a whole row or column, and otherwise one around each cell.
function framesAround(choices, chosen) {
  const cells = choices.flatMap((row, up) =>
    row.flatMap((choice, at) => (choice === chosen ? [{ up, at }] : [])),
  );
  if (!cells.length) return [];
  const [first, last] = [cells[0], cells.at(-1)];
  const corners =
    first.up === last.up || first.at === last.at ? [[first, last]] : cells.map((cell) => [cell, cell]);
  return corners.flatMap(([from, to]) => {
    const box = { type: "rect", x0: from.at - 0.5, x1: to.at + 0.5, y0: from.up - 0.5, y1: to.up + 0.5 };
    return [
      { ...box, line: { color: INK, width: 5 } },
      { ...box, line: { color: HIGHLIGHT, width: 2.5 } },
    ];
  });
}
