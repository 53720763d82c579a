// The cells of a cohort, or the rows of a table, as dots. See report/points.py for their data.

const TOP_STEP = 255; // each point's place on an axis is a step from 0 to this
const TURNS = 12; // a few colours of equal depth share these, so that none lies wholly on top of another

const [X_STRIDE, Y_STRIDE] = [0.7548777, 0.5698403]; // their multiples fill the unit square evenly

const everyPoint = () => range(data.points.samples.length);

// Steps are coarser than a large plot, so each point moves by a fixed part of one step. That hides the
// lattice.
function placeOn(axis, point, stride) {
  const within = ((point * stride) % 1) - 0.5;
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
    const across = placeOn(x, point, X_STRIDE);
    const up = placeOn(y, point, Y_STRIDE);
    path += `M${across.toFixed(xDigits)},${up.toFixed(yDigits)}H${(across + length).toFixed(xDigits)}`;
  }
  return path ? [{ type: "path", path, line: { color, width: size } }] : [];
}

const dotSize = (count, width) => Math.min(6, Math.max(2, (0.45 * width) / Math.sqrt(count)));

// A colouring's `depths` say which colours lie on top.
function colouredDots(x, y, points, { codes, colours, depths }, size) {
  const turns = Math.ceil(TURNS / colours.length);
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
