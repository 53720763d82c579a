// Many samples against one baseline. They come in the order of their evidence.

const MOST_MARKS = 600; // the weaker samples are plain dots, which draw quickly but cannot be clicked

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
  const [xRange, yRange] = [rangeOf(x), rangeOf([...y, level ?? null])];
  const isMarked = (sample) => sample < MOST_MARKS || sample === state.sample;
  const stroke = (sample) => [
    [x[sample], y[sample]],
    [x[sample] + (xRange[1] - xRange[0]) / 2000, y[sample]],
  ];
  const weaker = range(x.length).filter((sample) => !isMarked(sample) && x[sample] !== null);
  const panel = {
    x: { ...across, range: xRange },
    y: { ...up, range: yRange },
    traces: sampleMarks(
      x.map((value, sample) => (isMarked(sample) ? value : null)),
      y,
      colouring,
      state.sample,
      { about },
    ),
    shapes: [
      ...(joined.length ? lines([joined.map((sample) => [x[sample], y[sample]])], FAINT, 1) : []),
      ...colouring.colours.flatMap((colour, code) =>
        lines(weaker.filter((sample) => colouring.codes[sample] === code).map(stroke), colour, 4),
      ),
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
