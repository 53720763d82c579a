// The distances between samples, as a heat map.

// An image with a pixel for each pair, made once: Plotly's own heat map would colour them all again at every
// click.
function distanceImage() {
  const { order, steps, bar } = data.samples.distances;
  const canvas = element("canvas", { width: order.length, height: order.length });
  const image = new ImageData(order.length, order.length);
  const colours = bar.colours.map((hex) =>
    [1, 3, 5].map((start) => parseInt(hex.slice(start, start + 2), 16)),
  );
  steps.forEach((step, pixel) => image.data.set([...colours[step], 255], 4 * pixel));
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas.toDataURL();
}

DESCRIBE.distances = (state, width) => {
  const { order, bar } = data.samples.distances;
  const colouring = data.samples.colourings[state.sampleColour];
  const count = order.length;
  const thickness = 0.035 * count;
  const source = (data.samples.distances.image ??= distanceImage());
  const height = Math.min(0.8 * (width - BAR_WIDTH), 380);
  const names = height / count >= 11 ? pick(shortSampleNames(), order) : [];
  const { y, left } = names.length
    ? rowAxis(names, 0.28 * width, 11)
    : { y: { ticks: [], showline: false }, left: 2 };
  const heat = { type: "image", source, hoverinfo: "none" };
  const strip = {
    type: "heatmap",
    x: [-0.5 - 1.3 * thickness, -0.5 - 0.3 * thickness],
    showscale: false,
    zmin: 0,
    zmax: 1,
    z: order.map((sample) => [colouring.codes[sample] / Math.max(1, colouring.colours.length - 1)]),
    colorscale: colourScale(colouring.colours.length > 1 ? colouring.colours : [BLUE, BLUE]),
    text: order.map((sample) => [literal(sampleNames()[sample])]),
  };
  const place = order.indexOf(state.sample);
  const cross = [
    [
      [-0.5, place],
      [count - 0.5, place],
    ],
    [
      [place, -0.5],
      [place, count - 0.5],
    ],
  ];
  const panel = {
    x: { ticks: [], showline: false, range: [-0.5 - 1.3 * thickness, count - 0.5] },
    y: { ...y, range: [count - 0.5, -0.5], scaleanchor: false },
    traces: [heat, strip],
    shapes: place < 0 ? [] : lines(cross, HIGHLIGHT, 2.5, { layer: "above" }),
  };
  const marks = chosenKey(state.sample, undefined, "┼");
  return {
    title: "Distances between samples",
    panels: [panel],
    bar,
    left,
    height,
    bottom: GAP,
    chooses: "sample",
    note: count < sampleNames().length ? `${count} of the ${sampleNames().length} samples` : "",
    key: [...marks, ...colouring.key.map((entry) => ({ ...entry, glyph: "■" }))],
    onClick: (point) => toggle("sample", order[Math.round(point.y)]),
  };
};
