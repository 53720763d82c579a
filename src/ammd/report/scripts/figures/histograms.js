// A table's columns, one at a time.

// Each of `data.histograms` has a column's `axis`, the `edges` of its bins, and each sample's `shares` in
// them.
DESCRIBE.histograms = (state, width) => {
  const { colours, key } = data.samples.colourings[0];
  const shown = state.column === null ? data.histograms.slice(0, 4) : [data.histograms[state.column]];
  const paired = data.choices.pair && state.pair !== null ? data.choices.pair.samples[state.pair] : null;
  const samples = paired ?? range(sampleNames().length);
  const panelWidth =
    width / Math.min(shown.length, Math.floor(width / SIZES.leastPanelWidth) || 1) - SIZES.left - GAP;
  const axes = shown.map(({ axis }) => namedAxis(pointAxis(axis), panelWidth));
  const panels = shown.map(({ edges, shares }, position) => {
    const steps = (sample) => [
      [edges[0], 0],
      ...shares[sample].flatMap((share, bin) => [
        [edges[bin], share],
        [edges[bin + 1], share],
      ]),
      [edges.at(-1), 0],
    ];
    const shapes = samples.flatMap((sample) => lines([steps(sample)], colours[sample], 1.6));
    if (state.sample !== null) {
      shapes.push(
        ...lines([steps(state.sample)], HIGHLIGHT, 6),
        ...lines([steps(state.sample)], colours[state.sample], 2),
      );
    }
    const y = { title: "Share of rows (%)", range: [0, 1.05 * largest(shares.flat())] };
    return { x: { ...axes[position].x, range: padded(edges[0], edges.at(-1), 0.02) }, y, shapes };
  });
  const marks = chosenKey(state.sample, undefined, "━").map((entry) => ({ ...entry, colour: HIGHLIGHT }));
  return {
    title: `${shown.length > 1 ? "The leading columns" : shown[0].axis.title} in each sample`,
    key: [...marks, ...pick(key, samples).map((entry) => ({ ...entry, glyph: "━" }))],
    panels,
    bottom: largest(axes.map((axis) => axis.bottom)),
    mostHeight: 220,
    chooses: "sample",
  };
};
