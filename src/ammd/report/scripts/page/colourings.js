// Colourings of the points that are worked out here, since they depend on the reader's menus.

const GRID = 48; // bins along each axis, for densities

// The colouring that cytometrists call pseudocolour: by how crowded each point's surroundings are in this
// plane.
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
