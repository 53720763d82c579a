// What a figure's colours mean: its key, and its colour bar.

const GLYPH_WIDTH = 20;
const MOST_IN_KEY = 40;

function keyLines(entries, width) {
  const shown = entries.length > MOST_IN_KEY ? entries.slice(0, MOST_IN_KEY - 1) : [...entries];
  if (shown.length < entries.length)
    shown.push({ name: `and ${entries.length - shown.length} more`, glyph: "" });
  const space = "\u00a0\u00a0\u00a0";
  const lines = [];
  let used = Infinity;
  for (const { name, colour = INK, glyph = "●" } of shown) {
    const entryWidth = GLYPH_WIDTH + textWidth(name + space);
    const [first = "", ...rest] = wrap(name, width - GLYPH_WIDTH).map(literal);
    const entry = `<span style="color:${colour};font-size:16px">${glyph}</span>\u00a0${first}`;
    if (used + entryWidth > width) {
      lines.push(entry, ...rest);
      used = entryWidth;
    } else {
      lines[lines.length - 1] += space + entry;
      used += entryWidth;
    }
  }
  return lines;
}

const colourScale = (colours) => colours.map((colour, step) => [step / (colours.length - 1), colour]);

// A bar has `colours`, and `ticks` whose places run from 0 to 1. Plotly draws one for a trace, here an empty
// one.
function colourBar({ colours, ticks }, box, width, height) {
  const colorbar = {
    x: 1 - BAR_WIDTH / width,
    xanchor: "left",
    xpad: 2,
    y: 1 - box.top / height,
    yanchor: "top",
    ypad: 6,
    lenmode: "pixels",
    len: Math.min(150, box.bottom - box.top + 3 * GAP),
    thickness: 10,
    outlinewidth: 0,
    tickvals: ticks.map(([place]) => place),
    ticktext: ticks.map(([, text]) => literal(text)),
    tickfont: { size: FONT_SIZE - 1 },
  };
  const marker = { color: [0], cmin: 0, cmax: 1, colorscale: colourScale(colours), colorbar };
  return { x: [null], y: [null], mode: "markers", marker, hoverinfo: "skip" };
}
