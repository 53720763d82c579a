// The points of whatever the reader has chosen, set apart from the others.

const FEW_POINTS = 400; // that get a rim when they are chosen, so as to be found

// What the reader has chosen among the points: its `names`, and a test of whether it `holds` a point.
function chosenPoints(state) {
  const { samples, members = {} } = data.points;
  const tests = {
    sample: (point) => samples[point] === state.sample,
    shift: (point) => hasBit(data.populations[data.shifts[state.shift].population], point),
    pair: (point) => data.choices.pair.samples[state.pair].includes(samples[point]),
  };
  const kinds = Object.keys(data.choices).filter((kind) => kind in tests || kind in members);
  const chosen = kinds.filter((kind) => state[kind] !== null);
  const holds = chosen.map((kind) => tests[kind] ?? ((point) => hasBit(members[kind][state[kind]], point)));
  return {
    names: chosen.map((kind) => chosenName(kind, state[kind])),
    holds: (point) => holds.every((test) => test(point)),
  };
}

const hasBit = (bytes, position) => Boolean(bytes[position >> 3] & (128 >> (position & 7)));

// The chosen points keep their colours, and the others turn pale.
function dotsWithChoice(x, y, points, colouring, chosen, size) {
  if (!chosen.names.length) return colouredDots(x, y, points, colouring, size);
  const inside = points.filter(chosen.holds);
  const outside = points.filter((point) => !chosen.holds(point));
  const isFew = inside.length <= FEW_POINTS;
  return [
    ...dots(x, y, outside, data.colours.pale, size),
    ...dots(x, y, inside, isFew ? INK : GREY, size + (isFew ? 3 : 1.2)),
    ...colouredDots(x, y, inside, colouring, size + (isFew ? 1.5 : 0.3)),
  ];
}

function choiceKey(chosen) {
  if (!chosen.names.length) return [];
  const name = `${chosen.names.join(" and ")}: in colour. Other ${data.points.noun}s: pale.`;
  return [{ name, glyph: "◎" }];
}
