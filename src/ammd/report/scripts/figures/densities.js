// One marker at a time, in every sample of a cohort.

const MOST_CURVES = 1000; // in one figure; more would slow every click

const binCentre = ({ low, high }, bin, bins) =>
  Number((low + ((bin + 0.5) / bins) * (high - low)).toPrecision(6));

// Each of `data.densities` has an `axis`, and each sample's `heights` in even bins along it.
function densityPanel({ axis, bins, heights }, state, colouring, title) {
  const drawn = range(bins).filter((bin) => !areMany() || bin % 2 === 0);
  const centres = range(bins).map((bin) => binCentre(axis, bin, bins));
  const curve = (sample) => drawn.map((bin) => [centres[bin], heights[sample * bins + bin]]);
  const samples = range(sampleNames().length);
  const opacity = Math.min(0.8, Math.max(0.25, 4 / Math.sqrt(samples.length)));
  const shapes = colouring.colours.flatMap((colour, code) => {
    const own = samples.filter((sample) => colouring.codes[sample] === code);
    return lines(own.map(curve), colour, areMany() ? 0.4 : 1, { opacity });
  });
  if (state.sample !== null) {
    shapes.push(...lines([curve(state.sample)], INK, 4.5), ...lines([curve(state.sample)], HIGHLIGHT, 2));
  }
  return {
    title,
    traces: [targets(samples, curve)],
    x: pointAxis(axis),
    y: { ticks: [], showline: false, range: [-3, TOP_STEP + 5] },
    shapes,
  };
}

// Shapes cannot be pointed at, so an unseen trace has some of each curve's points.
function targets(samples, curve) {
  const stride = areMany() ? 4 : 1;
  const points = samples.flatMap((sample) =>
    curve(sample)
      .filter((_, bin) => (bin + sample) % stride === 0)
      .map(([x, y]) => ({ x, y, sample })),
  );
  const names = sampleNames().map(literal);
  return {
    mode: "none",
    hoveron: "points",
    x: points.map(({ x }) => x),
    y: points.map(({ y }) => y),
    customdata: points.map(({ sample }) => sample),
    text: points.map(({ sample }) => names[sample]),
  };
}

function densityFigure(state, colouring, title, panels) {
  const marks = chosenKey(state.sample, undefined, "━").map((entry) => ({ ...entry, colour: HIGHLIGHT }));
  const key = [...marks, ...colouring.key.map((entry) => ({ ...entry, glyph: "━" }))];
  return {
    title,
    panels,
    key,
    bar: colouring.bar,
    left: 12,
    aspect: 0.5,
    mostHeight: 220,
    leastPanelWidth: 170,
    chooses: "sample",
  };
}

// The menu's -1 asks for as many of the first markers as can be drawn quickly.
function markersShown(state, most) {
  if (state.marker >= 0) return [state.marker];
  return range(Math.min(data.densities.length, most, Math.ceil(MOST_CURVES / sampleNames().length)));
}

DESCRIBE.densities = (state) => {
  const colouring = data.samples.colourings[state.sampleColour];
  const shown = pick(data.densities, markersShown(state, 12));
  const subject = shown.length > 1 ? "The leading markers" : shown[0].axis.title;
  const panels = shown.map((marker) => densityPanel(marker, state, colouring));
  return densityFigure(state, colouring, `${subject}: density in every sample`, panels);
};

DESCRIBE.alignment = (state) => {
  const colouring =
    data.samples.colourings.findLast(({ title }) => title === "batch") ?? data.samples.colourings[0];
  const [marker] = markersShown(state, 1);
  const [before, after] = [data.unaligned[marker], data.densities[marker]];
  const panels = [
    densityPanel(before, state, colouring, "Before"),
    densityPanel(after, state, colouring, "After"),
  ];
  return densityFigure(
    state,
    colouring,
    `${after.axis.title}: before and after aligning the batches`,
    panels,
  );
};
