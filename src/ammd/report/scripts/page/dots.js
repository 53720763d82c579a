// The cells of a cohort, or the rows of a table, as dots. See report/points.py for their data.

const TOP_STEP = 255; // each point's place on an axis is a step from 0 to this
const GRID = 48; // bins along each axis, for densities
const TURNS = 8; // colours of equal depth take turns, so that none lies wholly on top of another
const FEW_POINTS = 400; // that get a rim when they are chosen, so as to be found

const everyPoint = () => range(data.points.samples.length);

// Steps are coarser than a large plot, so each point moves by a fixed part of one step. That hides the lattice.
function placeOn(axis, point, salt) {
  const within = ((point * salt) % 1) - 0.5;
  return axis.low + ((axis.steps[point] + within) / TOP_STEP) * (axis.high - axis.low);
}

function pointAxis({ title, low, high, ticks, minorTicks }) {
  const minor = minorTicks && {
    tickmode: "array",
    tickvals: minorTicks,
    ticks: "outside",
    ticklen: 2,
    tickcolor: GREY,
  };
  return { title, range: padded(low, high, 0.02), ...(ticks && { ticks }), ...(minor && { minor }) };
}

// Dots of one colour are one path of tiny strokes with round ends: far quicker to draw than as many markers.
function dots(x, y, points, color, size) {
  const length = (x.high - x.low) / 2000;
  const digits = (axis) => Math.min(20, Math.max(0, 4 - Math.floor(Math.log10(axis.high - axis.low))));
  const [xDigits, yDigits] = [digits(x), digits(y)];
  let path = "";
  for (const point of points) {
    const across = placeOn(x, point, 0.7548777);
    path += `M${across.toFixed(xDigits)},${placeOn(y, point, 0.5698403).toFixed(yDigits)}H${(across + length).toFixed(xDigits)}`;
  }
  return path ? [{ type: "path", path, line: { color, width: size } }] : [];
}

const dotSize = (count, width) => Math.min(6, Math.max(2, (0.45 * width) / Math.sqrt(count)));

// A colouring's `depths` say which colours lie on top.
function colouredDots(x, y, points, { codes, colours, depths }, size) {
  const isShared = depths.map((depth) => depths.filter((other) => other === depth).length > 2);
  const turns = depths.length === 2 || isShared.some(Boolean) ? Math.ceil((2 * TURNS) / depths.length) : 1;
  const layers = new Map();
  for (const point of points) {
    const code = codes[point];
    const layer = (depths[code] * TURNS + (point % turns)) * colours.length + code;
    if (!layers.has(layer)) layers.set(layer, []);
    layers.get(layer).push(point);
  }
  const ordered = [...layers].sort(([a], [b]) => a - b);
  return ordered.flatMap(([layer, own]) => dots(x, y, own, colours[layer % colours.length], size));
}

// What the reader has chosen among the points: its `names`, and a test of whether it `holds` a point.
function chosenPoints(state) {
  const { samples, members = {} } = data.points;
  const tests = {
    sample: (point) => samples[point] === state.sample,
    shift: (point) => hasBit(data.populations[data.shifts[state.shift].population], point),
    pair: (point) => data.choices.pair.samples[state.pair].includes(samples[point]),
  };
  const kinds = Object.keys(data.choices).filter((kind) => kind in tests || kind in members);
  const chosen = kinds.filter((kind) => state[kind] !== null);
  const holds = chosen.map((kind) => tests[kind] ?? ((point) => hasBit(members[kind][state[kind]], point)));
  return {
    names: chosen.map((kind) => chosenName(kind, state[kind])),
    holds: (point) => holds.every((test) => test(point)),
  };
}

const hasBit = (bytes, position) => Boolean(bytes[position >> 3] & (128 >> (position & 7)));

// The chosen points keep their colours, and the others turn pale.
function dotsWithChoice(x, y, points, colouring, chosen, size) {
  if (!chosen.names.length) return colouredDots(x, y, points, colouring, size);
  const inside = points.filter(chosen.holds);
  const outside = points.filter((point) => !chosen.holds(point));
  const isFew = inside.length <= FEW_POINTS;
  return [
    ...dots(x, y, outside, data.colours.pale, size),
    ...dots(x, y, inside, isFew ? INK : GREY, size + (isFew ? 3 : 1.2)),
    ...colouredDots(x, y, inside, colouring, size + (isFew ? 1.5 : 0.3)),
  ];
}

function choiceKey(chosen) {
  if (!chosen.names.length) return [];
  const name = `${chosen.names.join(" and ")}: in colour. Other ${data.points.noun}s: pale.`;
  return [{ name, glyph: "◎" }];
}

// The colouring that cytometrists call pseudocolour: by how crowded each point's surroundings are in this plane.
function densityColouring(x, y, points) {
  const bin = (axis, point) => Math.floor((axis.steps[point] * GRID) / (TOP_STEP + 1));
  const side = GRID + 4; // room for the blur at each edge
  const place = (point) => (bin(y, point) + 2) * side + bin(x, point) + 2;
  const blur = [1, 4, 6, 4, 1];
  const densities = new Float32Array(side * side);
  for (const point of points) {
    const centre = place(point);
    for (let up = -2; up <= 2; up++) {
      for (let across = -2; across <= 2; across++)
        densities[centre + up * side + across] += blur[up + 2] * blur[across + 2];
    }
  }
  const colours = data.colours.density;
  const top = largest(densities);
  const codes = new Uint8Array(x.steps.length);
  for (const point of points)
    codes[point] = Math.round(Math.sqrt(densities[place(point)] / top) * (colours.length - 1));
  return { codes, colours, depths: range(colours.length) };
}

const DENSITY_KEY = [
  { name: "sparse", colour: data.colours.density[1] },
  { name: "crowded", colour: data.colours.density.at(-1) },
];

// The menu of colourings goes on with the axes.
function pointColouring(position) {
  const { colourings, axes } = data.points;
  if (position < colourings.length) return colourings[position];
  const { title, steps, low, high, ticks } = axes[position - colourings.length];
  const colours = data.colours.sequential;
  const ends = [low, high].map((value) => [value, String(Number(value.toPrecision(2)))]);
  return {
    title,
    colours,
    key: [],
    depths: range(colours.length),
    codes: steps.map((step) => Math.round((step / TOP_STEP) * (colours.length - 1))),
    bar: {
      colours,
      ticks: (ticks ?? ends).map(([place, text]) => [(place - low) / (high - low), shortened(text, 44)]),
    },
  };
}
