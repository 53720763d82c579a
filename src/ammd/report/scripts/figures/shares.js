// Each sample's share of a region, or of a cell type.

function sharesFigure(state, width, title, note, fractions) {
  const { places, axis, chains, censored, strips } = data.samples.across;
  const colouring = acrossColouring();
  const shares = fractions.map((fraction) => 100 * fraction);
  const about = (sample) => `(${percent(fractions[sample])})`;
  const chainLines = (own) => own.map((chain) => chain.map((sample) => [places[sample], shares[sample]]));
  const means = strips.map(({ samples, weights }, place) => {
    const mean = sum(samples.map((sample, index) => weights[index] * shares[sample]));
    return [
      [place - 0.36, mean],
      [place + 0.36, mean],
    ];
  });
  const { x, bottom } = namedAxis(axis, width - SIZES.left - GAP);
  const open = (sample) => censored?.[sample];
  const marks = sampleMarks(places, shares, colouring, state.sample, { about, open });
  const panel = {
    x,
    y: { title: "Share of the sample's cells (%)", range: padded(0, largest(shares)) },
    traces: marks.traces,
    shapes: [
      ...marks.shapes,
      ...lines(chainLines(chains), FAINT, 1),
      ...lines(chainLines(chains.filter((chain) => chain.includes(state.sample))), INK, 1.5),
      ...lines(means, INK, 2, { layer: "above" }),
    ],
  };
  const key = [
    ...chosenKey(state.sample, about),
    ...(strips.length ? [{ name: "mean over subjects", glyph: "━" }] : []),
    ...(chains.length ? [{ name: "one subject", glyph: "─", colour: GREY }] : []),
    ...(censored
      ? [
          { name: "event", glyph: "●" },
          { name: "censored", glyph: "○" },
        ]
      : []),
  ];
  return { title, note, panels: [panel], key, bottom, height: 230, chooses: "sample" };
}

DESCRIBE.shares = (state, width, item) => {
  const region = regionOf(state, item);
  const { change, sampleShares } = data.gates[region];
  return sharesFigure(state, width, `${chosenName("region", region)}, in each sample`, change, sampleShares);
};

DESCRIBE.typeShares = (state, width) => {
  const type = state.type ?? 0;
  const { change, sampleShares } = data.types[type];
  return sharesFigure(state, width, `${chosenName("type", type)}, in each sample`, change, sampleShares);
};
