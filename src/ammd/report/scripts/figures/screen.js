// Many samples against one baseline.

// Each of `data.scatters` has a `title`, and axes `x` and `y` with each sample's `values`.
// It may have a `level` to mark, and an order in which the samples are `joined`.
DESCRIBE.scatter = (state, width, item) => {
  const {
    title,
    x: { values: x, ...across },
    y: { values: y, ...up },
    level,
    joined = [],
  } = data.scatters[item];
  const colouring = data.samples.colourings[0];
  const about = (sample) => `(${data.samples.about[sample]})`;
  const marks = sampleMarks(x, y, colouring, state.sample, { about });
  const panel = {
    x: { ...across, range: rangeOf(x) },
    y: { ...up, range: rangeOf([...y, level ?? null]) },
    traces: marks.traces,
    shapes: [
      ...marks.shapes,
      ...(joined.length ? lines([joined.map((sample) => [x[sample], y[sample]])], FAINT, 1) : []),
      ...(level ? [rule("horizontal", level)] : []),
    ],
    annotations: nameLabels(x, y, [state.sample]),
  };
  return {
    title,
    panels: [panel],
    key: sampleKey(colouring, state.sample, about),
    chooses: "sample",
    zoomable: true,
  };
};
