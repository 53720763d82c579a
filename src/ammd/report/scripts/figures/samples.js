// The map of the samples.

const FEW_NAMES = 8; // that a map has room to print

DESCRIBE.sampleMap = (state) => {
  const { x, y, edges, named, odd } = data.samples.map;
  const colouring = data.samples.colourings[state.sampleColour];
  const rings = { mode: "markers", x: pick(x, odd), y: pick(y, odd), hoverinfo: "skip" };
  const bare = { ticks: [], mirror: true, linecolor: FAINT };
  const marks = sampleMarks(x, y, colouring, state.sample, {
    about: (sample) => inCategory(colouring, sample),
  });
  const links = edges.map((edge) => edge.map((sample) => [x[sample], y[sample]]));
  const panel = {
    x: { ...bare, range: rangeOf(x) },
    y: { ...bare, range: rangeOf(y) },
    traces: [{ ...rings, marker: { size: 18, symbol: "circle-open", color: INK } }, ...marks.traces],
    shapes: [...marks.shapes, ...lines(links, FAINT, areMany() ? 0.4 : 0.8)],
    annotations: nameLabels(x, y, [...named, ...(colouring.named ?? []).slice(0, FEW_NAMES), state.sample]),
  };
  const key = [
    ...sampleKey(colouring, state.sample),
    ...(odd.length ? [{ name: "far from all others", glyph: "○" }] : []),
  ];
  return {
    title: `Map of the samples, coloured by ${colouring.title}`,
    panels: [panel],
    key,
    bar: colouring.bar,
    left: 2,
    bottom: GAP,
    mostHeight: 400,
    chooses: "sample",
    zoomable: true,
  };
};

const inCategory = (colouring, sample) =>
  colouring.bar ? "" : `(${colouring.key[colouring.codes[sample]]?.name ?? ""})`;
