// How strong the evidence is: the test, and predictions for subjects that were left out of training.

DESCRIBE.chance = () => {
  const { title, edges, counts, observed, isOffScale } = data.chance;
  const bars = {
    type: "bar",
    x: edges.slice(0, -1),
    y: counts,
    offset: 0,
    width: edges[1] - edges[0],
    marker: { color: data.colours.chance },
    hoverinfo: "none",
  };
  const panel = {
    x: { title: "Test statistic" },
    y: { title: "Shuffles" },
    traces: [bars],
    shapes: isOffScale ? [] : [rule("vertical", observed, RED, "solid")],
  };
  const real = isOffScale
    ? `the real labels: ${observed.toPrecision(4)}, far off to the right`
    : "the real labels";
  const key = [
    { name: "shuffled labels", colour: data.colours.chance, glyph: "■" },
    { name: real, colour: RED, glyph: "│" },
  ];
  return { title, panels: [panel], key, height: 200 };
};

DESCRIBE.roc = () => {
  const { title, curves } = data.roc;
  const axis = (name) => ({ title: name, range: [-0.02, 1.02] });
  const shapes = [
    ...lines(
      [
        [
          [0, 0],
          [1, 1],
        ],
      ],
      FAINT,
      1,
    ),
    ...curves.flatMap(({ points, colour }) => lines([points], colour, 2)),
  ];
  const panel = { x: axis("False positive rate"), y: axis("True positive rate"), shapes };
  return {
    title,
    panels: [panel],
    key: curves.map(({ name, colour }) => ({ name, colour, glyph: "━" })),
    height: 200,
  };
};

DESCRIBE.predictions = (state, width) => {
  const { title, name, values, threshold, wrong } = data.predictions;
  const { places, axis, censored } = data.samples.across;
  const about = (sample) => (values[sample] === null ? "" : `(${values[sample].toPrecision(2)})`);
  const { x, bottom } = namedAxis(axis, width - SIZES.left - GAP);
  const open = (sample) => censored?.[sample];
  const marks = sampleMarks(places, values, acrossColouring(), state.sample, { about, open });
  const crosses = { mode: "markers", x: pick(places, wrong), y: pick(values, wrong), hoverinfo: "skip" };
  const panel = {
    x,
    y: { title: name, range: rangeOf(values) },
    traces: [
      { ...crosses, marker: { size: 15, symbol: "square-open", color: INK }, cliponaxis: false },
      ...marks.traces,
    ],
    shapes: [...marks.shapes, ...(threshold === null ? [] : [rule("horizontal", threshold)])],
    annotations: nameLabels(places, values, [state.sample]),
  };
  const key = [
    ...chosenKey(state.sample, about),
    ...(wrong.length ? [{ name: "misclassified", glyph: "□" }] : []),
    ...(censored
      ? [
          { name: "event", glyph: "●" },
          { name: "censored", glyph: "○" },
        ]
      : []),
  ];
  return { title, panels: [panel], key, bottom, height: 220, chooses: "sample" };
};

DESCRIBE.survival = () => {
  const { timeTitle, curves } = data.survival;
  const traces = curves.flatMap(({ name, colour, times, survival, atRisk, censored }) => {
    const text = times.map((time, step) =>
      literal(`${name}: ${percent(survival[step])} at ${time}, with ${atRisk[step]} at risk`),
    );
    const marker = { symbol: "line-ns-open", size: 8, color: colour };
    return [
      { mode: "lines", x: times, y: survival, line: { color: colour, shape: "hv" }, text },
      { mode: "markers", x: pick(times, censored), y: pick(survival, censored), marker, hoverinfo: "skip" },
    ];
  });
  const panel = {
    x: { title: timeTitle, rangemode: "tozero" },
    y: { title: "Share without the event", range: [0, 1.04] },
    traces,
  };
  const key = curves.map(({ name, colour, atRisk }) => ({
    name: `${name} (${atRisk[0]})`,
    colour,
    glyph: "━",
  }));
  return {
    title: "Kaplan-Meier curves by held-out risk",
    panels: [panel],
    key: [...key, { name: "censored", glyph: "│" }],
    height: 240,
  };
};
