// A region: its gate, on each group's cells.

// Each significant region has a card. A spare one shows any other that is chosen.
const regionOf = (state, item) => (item === "spare" ? (state.region ?? 0) : Number(item));

follow(() => {
  const cards = all(".card");
  const own = cards.find((card) => card.dataset.item === String(state.region));
  for (const card of cards) {
    const isSpare = card.dataset.item === "spare";
    const isChosen = isSpare ? state.region !== null && !own : card === own;
    card.classList.toggle("chosen", isChosen);
    card.hidden = isSpare && !isChosen && cards.length > 1;
  }
});

const gateOutline = ({ outline }) => lines([outline], INK, 1.6, { layer: "above" });

// A gate on more than two markers is drawn in steps, as a sorter runs it: each shows the cells that passed
// those before.
DESCRIBE.gate = (state, width, item) => {
  const region = regionOf(state, item);
  const { steps, shares, note, isEllipsoid } = data.gates[region];
  const { axes, sides, members, samples } = data.points;
  const inside = {
    names: isEllipsoid ? ["region"] : [],
    holds: (point) => hasBit(members.region[region], point),
  };
  const own = state.sample === null ? [] : everyPoint().filter((point) => samples[point] === state.sample);

  const panels = steps.flatMap((step, position) => {
    const [x, y] = [axes[step.x], axes[step.y]];
    const keep = (point) => !step.parent || hasBit(step.parent, point);
    const draw = (points, colouring, size, side) => {
      const marked = side.samples.includes(state.sample) ? own.filter(keep) : [];
      return [
        ...dotsWithChoice(x, y, points, colouring, inside, size),
        ...dots(x, y, marked, INK, size + 2.5),
        ...dots(x, y, marked, HIGHLIGHT, size + 0.5),
        ...gateOutline(step),
      ];
    };
    const isLast = position === steps.length - 1;
    return sidePanels(x, y, width, { keep, draw }).map((panel, side) => {
      const share = isLast ? `: ${shares[side]} of all cells` : "";
      const among = step.parent ? `. Drawn: ${step.parentText}` : "";
      return { ...panel, title: panel.title + share + among };
    });
  });
  const marks = chosenKey(state.sample, () => "(its cells)", "●").map((entry) => ({
    ...entry,
    colour: HIGHLIGHT,
  }));
  return {
    title: chosenName("region", region),
    note,
    panels,
    key: [...marks, ...DENSITY_KEY],
    leastPanelWidth: 170,
    mostColumns: sides.length,
    aspect: 1,
    mostHeight: 260,
  };
};
