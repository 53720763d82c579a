// From a figure's description to Plotly's traces and layout.
//
// A description has a `title`, a `note`, `panels`, a `key` of { name, colour, glyph } and a colour `bar`. A
// panel has a `title`, the axes `x` and `y`, and Plotly's `traces`, `shapes` and `annotations`. Sizes are in
// pixels. The margins are set here, since Plotly's automatic ones draw each figure several times.

const { ink: INK, grey: GREY, faint: FAINT, red: RED, blue: BLUE } = data.colours;
const SIZES = { left: 50, bottom: 44, leastPanelWidth: 230, mostColumns: 4, aspect: 0.85, mostHeight: 330 };
const BAR_WIDTH = 62;
const GAP = 10;
const LEAST_WITH_MINOR_TICKS = 230;

function compose(description, width) {
  const figure = { ...SIZES, note: "", key: [], ...description };
  const heading = [
    ...wrap(figure.title, width - GAP, "bold").map((line) => `<b>${literal(line)}</b>`),
    ...wrap(figure.note, width - GAP).map(literal),
  ];
  const key = keyLines(figure.key, width - GAP);
  const top = heading.length * LINE_HEIGHT + GAP;
  const boxes = panelBoxes(figure, width - (figure.bar ? BAR_WIDTH : 0), top);
  const keyTop = boxes.at(-1).bottom + figure.bottom;
  const height = Math.ceil(keyTop + key.length * LINE_HEIGHT + GAP);

  const text = (lines, x, y, yanchor) => ({
    text: lines.join("<br>"),
    x: x / width,
    y: 1 - y / height,
    xref: "paper",
    yref: "paper",
    xanchor: "left",
    yanchor,
    align: "left",
    showarrow: false,
    borderpad: 0,
  });
  const traces = [];
  const layout = {
    width,
    height,
    margin: { l: 0, r: 0, t: 0, b: 0, autoexpand: false },
    showlegend: false,
    font: { family: FONT, size: FONT_SIZE, color: INK },
    hovermode: "closest",
    dragmode: false,
    uirevision: true, // keeps the reader's zoom when the figure is drawn again
    hoverlabel: { bgcolor: "white", bordercolor: GREY, font: { color: INK } },
    shapes: [],
    annotations: [text(heading, 0, 0, "top")],
  };
  if (key.length) layout.annotations.push(text(key, 0, keyTop, "top"));

  figure.panels.forEach((panel, position) => {
    const box = boxes[position];
    const [x, y] = ["x", "y"].map((letter) => (position ? `${letter}${position + 1}` : letter));
    const across = { anchor: y, domain: [box.left / width, box.right / width] };
    const up = { anchor: x, domain: [1 - box.bottom / height, 1 - box.top / height] };
    layout[x.replace("x", "xaxis")] = { ...plotlyAxis(panel.x, box.right - box.left + GAP), ...across };
    layout[y.replace("y", "yaxis")] = { ...plotlyAxis(panel.y, box.bottom - box.top + 3 * GAP), ...up };
    // Plotly leaves out a panel that has no trace.
    traces.push(
      ...(panel.traces ?? [{}]).map((trace) => ({ hoverinfo: "text", ...trace, xaxis: x, yaxis: y })),
    );
    for (const { spans, ...shape } of panel.shapes ?? []) {
      // A shape that `spans` an axis runs from 0 to 1 along it, whatever its range.
      layout.shapes.push({
        xref: spans === "x" ? `${x} domain` : x,
        yref: spans === "y" ? `${y} domain` : y,
        ...shape,
      });
    }
    layout.annotations.push(
      ...(panel.annotations ?? []).map((note) => ({ xref: x, yref: y, showarrow: false, ...note })),
    );
    if (box.title.length) layout.annotations.push(text(box.title, box.left, box.top - 2, "bottom"));
  });
  if (figure.bar) traces.push(colourBar(figure.bar, boxes[0], width, height));
  // A finger that drags must scroll the page.
  if (figure.zoomable && matchMedia("(pointer: fine)").matches) layout.dragmode = "zoom";
  return { data: traces, layout };
}

function panelBoxes(figure, width, top) {
  const count = figure.panels.length;
  const most = Math.min(figure.mostColumns, Math.max(1, Math.floor(width / figure.leastPanelWidth)));
  const columns = Math.ceil(count / Math.ceil(count / most)); // rows as even as they can be
  const panelWidth = width / columns - figure.left - GAP;
  const panelHeight = figure.height ?? Math.min(figure.aspect * panelWidth, figure.mostHeight);
  const titles = figure.panels.map((panel) => wrap(panel.title ?? "", panelWidth + GAP).map(literal));
  const boxes = [];
  for (let first = 0; first < count; first += columns) {
    const row = titles.slice(first, first + columns);
    const rowTop = first ? boxes.at(-1).bottom + figure.bottom + GAP / 2 : top;
    const panelTop = rowTop + largest(row.map((title) => title.length)) * LINE_HEIGHT;
    row.forEach((title, column) => {
      const left = (column * width) / columns + figure.left;
      boxes.push({ title, left, right: left + panelWidth, top: panelTop, bottom: panelTop + panelHeight });
    });
  }
  return boxes;
}

// An axis has a `title`, perhaps `ticks` as pairs of a place and a text, and any of Plotly's own settings.
function plotlyAxis({ title = "", ticks, minor, ...settings }, length) {
  const axis = {
    type: "linear",
    showgrid: false,
    zeroline: false,
    showline: true,
    linecolor: GREY,
    exponentformat: "SI",
    ticks: "outside",
    ticklen: 4,
    tickcolor: GREY,
    tickangle: 0,
    tickfont: { size: FONT_SIZE - 1 },
    nticks: Math.max(5, Math.round(length / 45)),
    title: { text: literal(shortened(title, length)), standoff: 4, font: { size: FONT_SIZE } },
  };
  if (ticks) {
    axis.tickmode = "array";
    axis.tickvals = ticks.map(([place]) => place);
    axis.ticktext = ticks.map(([, text]) => literal(text));
  }
  if (minor && length > LEAST_WITH_MINOR_TICKS) axis.minor = minor;
  return { ...axis, ...settings };
}
