// The cells, or rows, on any two axes.

const SLICES_SHOWN = 6;
const FEWEST_IN_PANEL = 400; // a side with fewer points does not thin the others
const MOST_PANELS = 12;
const POINTS_IN_SLICE = 2500;

const pairOf = (state) => [data.points.axes[state.x], data.points.axes[state.y]];

// The chosen region's gate, if this is its own plane.
function chosenOutline(state) {
  if (!data.gates || state.region === null) return [];
  const steps = data.gates[state.region].steps;
  return steps.filter((step) => step.x === state.x && step.y === state.y).flatMap(gateOutline);
}

function colouredFigure(state, width, title, x, y, outline = []) {
  const colouring = pointColouring(state.colour);
  const chosen = chosenPoints(state);
  const points = everyPoint();
  const shapes = [
    ...dotsWithChoice(x, y, points, colouring, chosen, dotSize(points.length, width)),
    ...outline,
  ];
  return {
    title: `${title}, coloured by ${colouring.title}`,
    panels: [{ x: pointAxis(x), y: pointAxis(y), shapes }],
    key: [...choiceKey(chosen), ...colouring.key],
    bar: colouring.bar,
    mostHeight: 400,
    left: leftMargin(y),
  };
}

// Room for the ticks of an axis of categories.
const leftMargin = (axis) =>
  Math.max(SIZES.left, 24 + largest((axis.ticks ?? []).map(([, text]) => textWidth(text))));

DESCRIBE.points = (state, width) => {
  const [x, y] = pairOf(state);
  return colouredFigure(state, width, `${y.title} against ${x.title}`, x, y, chosenOutline(state));
};

DESCRIBE.cellMap = (state, width) => colouredFigure(state, width, "Map of the cells", ...data.points.map);

// One panel for each side of the comparison. Each has equally many points, or their densities could not be
// compared.
function sidePanels(x, y, width, { sides = data.points.sides, keep = () => true, draw }) {
  const count = smallest(
    sides.map((side) => pointsOf(side).length).filter((count) => count >= FEWEST_IN_PANEL),
  );
  return sides.map((side) => {
    const points = pointsOf(side).slice(0, count).filter(keep);
    const size = dotSize(
      Math.min(count, pointsOf(side).length),
      Math.min(400, Math.max(170, width / sides.length)),
    );
    return {
      title: side.name,
      x: pointAxis(x),
      y: pointAxis(y),
      shapes: draw(points, densityColouring(x, y, points), size, side),
    };
  });
}

function pointsOf(side) {
  const samples = new Set(side.samples);
  return (side.points ??= everyPoint().filter((point) => samples.has(data.points.samples[point])));
}

DESCRIBE.sides = (state, width) => {
  const [x, y] = pairOf(state);
  const chosen = chosenPoints(state);
  const outline = chosenOutline(state);
  const sides =
    data.choices.pair && state.pair !== null
      ? pick(data.points.sides, data.choices.pair.samples[state.pair])
      : undefined;
  const draw = (points, colouring, size) => [
    ...dotsWithChoice(x, y, points, colouring, chosen, size),
    ...outline,
  ];
  return {
    title: `Density of ${data.points.noun}s: ${y.title} against ${x.title}`,
    note: !sides && data.points.sides.length > MOST_PANELS ? `The first ${MOST_PANELS} samples` : "",
    panels: sidePanels(x, y, width, { sides: sides ?? data.points.sides.slice(0, MOST_PANELS), draw }),
    key: [...choiceKey(chosen), ...DENSITY_KEY],
    leastPanelWidth: 170,
    left: leftMargin(y),
    aspect: 1,
  };
};

DESCRIBE.slices = (state, width) => {
  const { axes, colourings, slices } = data.points;
  const chosen = chosenPoints(state);
  const points = everyPoint().slice(0, POINTS_IN_SLICE);
  const panels = slices.slice(0, SLICES_SHOWN).map(({ x, y, title }) => ({
    title,
    x: pointAxis(axes[x]),
    y: pointAxis(axes[y]),
    shapes: dotsWithChoice(axes[x], axes[y], points, colourings[0], chosen, 2.2),
  }));
  return {
    title: `The pairs of markers that differ most, coloured by ${colourings[0].title}`,
    panels,
    key: [...choiceKey(chosen), ...colourings[0].key],
    leastPanelWidth: 170,
    mostColumns: 3,
  };
};
