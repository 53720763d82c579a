// Text for figures. Plotly reads some markup in its strings, so all of users' text goes through `literal`.

const FONT = "Arial, Helvetica, 'Liberation Sans', sans-serif";
const FONT_SIZE = 12;
const LINE_HEIGHT = 1.3 * FONT_SIZE; // as Plotly sets its lines
const ruler = document.createElement("canvas").getContext("2d");

function literal(text) {
  const printable = String(text).replace(/[\p{Cc}\uFFFE\uFFFF]/gu, " ");
  return printable.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function textWidth(text, weight = "normal") {
  ruler.font = `${weight} ${FONT_SIZE}px ${FONT}`;
  return ruler.measureText(text).width;
}

// Lines no wider than `width`. They break at spaces, and within a word only if it is too long by itself.
function wrap(text, width, weight) {
  const fits = (line) => textWidth(line.trimEnd(), weight) <= width;
  const pieces = text.split(/(?<= )/).flatMap((word) => (fits(word) ? [word] : [...word]));
  const lines = [""];
  for (const piece of pieces) {
    if (lines.at(-1) && !fits(lines.at(-1) + piece)) lines.push("");
    lines[lines.length - 1] += piece;
  }
  return lines.map((line) => line.trimEnd()).filter(Boolean);
}

const wrapped = (text, width) => wrap(text, width).map(literal).join("<br>");

// For a tick, which has one line. Names tend to differ at their ends, so the middle goes.
function shortened(text, width) {
  const kept = Math.floor((text.length * width) / textWidth(text));
  if (!(kept < text.length)) return text;
  const half = Math.max(1, Math.floor(kept / 2) - 1);
  return `${text.slice(0, half)}…${text.slice(-half)}`;
}

const percent = (share) => `${Number((100 * share).toPrecision(2))}%`;

// Names along the bottom of a panel, turned upright if they would touch. Returns the axis `x` and the room it
// needs.
function namedAxis(axis, width) {
  const widths = (axis.ticks ?? []).map(([, text]) => textWidth(text));
  if (largest(widths) + 4 < width / widths.length || !widths.length)
    return { x: axis, bottom: axis.title ? 44 : 26 };
  const room = Math.min(largest(widths), 130);
  const ticks = axis.ticks.map(([place, text]) => [place, shortened(text, room)]);
  const tickfont = { size: Math.min(FONT_SIZE - 1, width / widths.length) };
  return { x: { ...axis, ticks, tickangle: -90, tickfont }, bottom: room + (axis.title ? 30 : 12) };
}

// Names down the left of a panel, the first on top. Returns the axis `y` and the room it needs.
function rowAxis(names, mostWidth, rowHeight) {
  const room = Math.min(largest(names.map((name) => textWidth(name))), mostWidth);
  const ticktext = names.map((name) => {
    const hasTwoLines = rowHeight >= 2 * (FONT_SIZE + 2);
    const first = hasTwoLines ? (wrap(name, room + 1)[0] ?? "") : "";
    const rest = shortened(name.slice(first.length).trim(), room + 1);
    return [first, rest].filter(Boolean).map(literal).join("<br>");
  });
  const y = {
    range: [names.length - 0.5, -0.5],
    tickmode: "array",
    tickvals: range(names.length),
    ticktext,
    ticklen: 0,
  };
  return { y: { ...y, showline: false, ticklabelstandoff: 4 }, left: room + 8 };
}
