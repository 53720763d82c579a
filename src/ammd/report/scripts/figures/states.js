// A change of state: one marker's density within one population, on each side of the comparison.

const SHIFT_BINS = 64;

function smoothDensity(axis, points) {
  // Fewer cells need a wider blur.
  const blur = Math.max(1, (0.12 * SHIFT_BINS) / points.length ** 0.25);
  const counts = new Array(SHIFT_BINS).fill(0);
  for (const point of points) counts[Math.floor((axis.steps[point] * SHIFT_BINS) / (TOP_STEP + 1))] += 1;
  const near = (bin) => counts.map((count, other) => count * Math.exp(-(((bin - other) / blur) ** 2) / 2));
  const heights = range(SHIFT_BINS).map((bin) => sum(near(bin)));
  const total = sum(heights);
  return heights.map((height, bin) => [
    binCentre(axis, bin, SHIFT_BINS),
    Number((height / total).toFixed(5)),
  ]);
}

DESCRIBE.shift = (state) => {
  const position = state.shift ?? data.firstShift;
  const { population, axis: column } = data.shifts[position];
  const axis = data.points.axes[column];
  const isMember = (point) => hasBit(data.populations[population], point);
  const sets = data.points.sides.map((side) => ({ ...side, points: pointsOf(side).filter(isMember) }));
  if (state.sample !== null) {
    const points = pointsOf({ samples: [state.sample] }).filter(isMember);
    sets.push({ name: chosenName("sample", state.sample), colour: HIGHLIGHT, points });
  }
  const curves = sets
    .filter(({ points }) => points.length)
    .map((set) => [set.colour, smoothDensity(axis, set.points)]);
  const top = largest([0.01, ...curves.flatMap(([, curve]) => curve.map(([, height]) => height))]);
  const shapes = curves.flatMap(([colour, curve]) => [
    ...(colour === HIGHLIGHT ? lines([curve], INK, 4.5) : []),
    ...lines([curve], colour, 2.2),
  ]);
  return {
    title: data.choices.shift.names[position],
    panels: [{ x: pointAxis(axis), y: { title: "Density", ticks: [], range: [0, 1.05 * top] }, shapes }],
    key: sets.map(({ name, colour, points }) => ({
      name: `${name} (${points.length} cells drawn)`,
      colour,
      glyph: "━",
    })),
    left: 28,
    height: 260,
    chooses: "shift",
  };
};
