// Samples as marks, the same in every figure.
//
// A colouring gives each sample, or each cell, one of its `colours` by `codes`. It has a `key`, and a `bar`
// if it is a scale.

const HIGHLIGHT = data.colours.highlight;
const SYMBOLS = [
  ["circle", "●"],
  ["square", "■"],
  ["diamond", "◆"],
  ["triangle-up", "▲"],
  ["triangle-down", "▼"],
];

const sampleNames = () => data.choices.sample.names;
const shortSampleNames = () => data.samples.shortNames ?? sampleNames(); // for labels that have little room

// Markers are slow to draw, so many samples are plain dots.
const MOST_MARKERS = 200;
const areMany = () => sampleNames().length > MOST_MARKERS;

// Shapes tell the groups apart where colour cannot.
const symbolOf = (colouring, code) => SYMBOLS[colouring.bar || areMany() ? 0 : code % SYMBOLS.length];

// `about` says more of a sample than its name, and `open` whether its mark is hollow. Some may have no place.
// Returns a panel's `traces` and `shapes`.
function sampleMarks(x, y, colouring, chosen, { about = () => "", open = () => false } = {}) {
  const placed = range(x.length).filter((sample) => x[sample] !== null && y[sample] !== null);
  const size = Math.min(10, Math.max(5, 60 / Math.sqrt(placed.length)));
  const targets = (samples) => ({
    mode: "none",
    hoveron: "points",
    x: pick(x, samples),
    y: pick(y, samples),
    customdata: samples,
    text: samples.map((sample) => literal(`${sampleNames()[sample]} ${about(sample)}`)),
  });
  const markers = (samples) => ({
    ...targets(samples),
    mode: "markers",
    cliponaxis: false,
    marker: {
      size,
      line: { color: "white", width: size / 10 },
      color: samples.map((sample) => colouring.colours[colouring.codes[sample]]),
      symbol: samples.map(
        (sample) => symbolOf(colouring, colouring.codes[sample])[0] + (open(sample) ? "-open" : ""),
      ),
    },
  });
  const traces = [areMany() ? targets(placed) : markers(placed)];
  if (placed.includes(chosen)) {
    const ring = { size: size + 12, color: HIGHLIGHT, line: { color: INK, width: 2 } };
    traces.push(
      { mode: "markers", x: [x[chosen]], y: [y[chosen]], marker: ring, hoverinfo: "skip", cliponaxis: false },
      markers([chosen]),
    );
  }
  return { traces, shapes: areMany() ? sampleDots(x, y, placed, colouring, size, open) : [] };
}

function sampleDots(x, y, placed, { colours, codes, depths }, size, open) {
  const [low, high] = rangeOf(x);
  const stroke = (sample) => [
    [x[sample], y[sample]],
    [x[sample] + (high - low) / 2000, y[sample]],
  ];
  const draw = (samples, colour, width) => lines(samples.map(stroke), colour, width, { layer: "between" });
  const deepestFirst = range(colours.length).sort((a, b) => depths[a] - depths[b]);
  return [
    ...deepestFirst.flatMap((code) =>
      draw(
        placed.filter((sample) => codes[sample] === code),
        colours[code],
        size,
      ),
    ),
    ...draw(placed.filter(open), "white", size - 2),
  ];
}

// An outcome that lies along the axis needs no colours too.
function acrossColouring() {
  const [colouring] = data.samples.colourings;
  return colouring.bar ? { ...colouring, colours: colouring.colours.map(() => BLUE) } : colouring;
}

function sampleKey(colouring, chosen, about = () => "") {
  const key = colouring.key.map((entry, code) => ({ ...entry, glyph: symbolOf(colouring, code)[1] }));
  return [...chosenKey(chosen, about), ...key];
}

function chosenKey(chosen, about = () => "", glyph = "◎") {
  return chosen === null ? [] : [{ name: `${chosenName("sample", chosen)} ${about(chosen)}`.trim(), glyph }];
}

// Names beside a few marks, on the side that has more room.
function nameLabels(x, y, samples) {
  const placed = x.filter((value) => value !== null);
  const middle = (smallest(placed) + largest(placed)) / 2;
  return [...new Set(samples)]
    .filter((sample) => sample !== null && x[sample] !== null)
    .map((sample) => ({
      x: x[sample],
      y: y[sample],
      text: literal(shortened(shortSampleNames()[sample], 130)),
      ...(x[sample] > middle ? { xanchor: "right", xshift: -10 } : { xanchor: "left", xshift: 10 }),
      font: { size: FONT_SIZE - 1 },
      bgcolor: "rgba(255,255,255,0.7)",
      borderpad: 0,
    }));
}

// Many lines as one shape, which draws much faster than a trace. Each line is a list of [x, y].
function lines(polylines, color, width, settings = {}) {
  const path = polylines.map((points) => `M${points.join("L")}`).join("");
  return path ? [{ type: "path", path, line: { color, width }, layer: "below", ...settings }] : [];
}

function rule(direction, place, color = GREY, dash = "dot") {
  const [along, across] = direction === "vertical" ? ["y", "x"] : ["x", "y"];
  const ends = { [`${along}0`]: 0, [`${along}1`]: 1, [`${across}0`]: place, [`${across}1`]: place };
  return { type: "line", ...ends, spans: along, line: { color, width: 1, dash }, layer: "below" };
}

function padded(low, high, share = 0.06) {
  const margin = share * (high - low) || 1;
  return [low - margin, high + margin];
}

function rangeOf(values) {
  const known = values.filter((value) => value !== null);
  return padded(smallest(known), largest(known));
}
