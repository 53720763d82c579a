// Figures that follow the page's state, answer clicks and keys, and save as SVG.

// By name: functions of the state, the width and the element's `data-item`, which describe a figure for
// `compose`.
const DESCRIBE = {};
const PLOTLY_CONFIG = { displayModeBar: false, typesetMath: false, showTips: false };
const KEY_STEPS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };

class Figure {
  constructor(host) {
    this.host = host;
    this.plot = host.querySelector(".plot");
    this.drawnFrom = null;
    host.querySelector("button.save").addEventListener("click", () => this.save());
    this.plot.addEventListener("keydown", (event) => this.step(event));
  }

  get isStale() {
    if (!this.plot.clientWidth) return false; // hidden
    if (!this.drawnFrom || this.width !== this.plot.clientWidth) return true;
    return Object.entries(this.drawnFrom).some(([key, value]) => state[key] !== value);
  }

  get distanceFromView() {
    const { top, bottom } = this.host.getBoundingClientRect();
    return Math.max(0, top - innerHeight, -bottom);
  }

  draw() {
    const isFirst = !this.drawnFrom;
    this.width = this.plot.clientWidth;
    // Noting what a figure reads of the state spares drawing it again when something else changes.
    this.drawnFrom = {};
    const watched = new Proxy(state, { get: (_, key) => (this.drawnFrom[key] = state[key]) });
    const { figure, item } = this.host.dataset;
    this.description = DESCRIBE[figure](watched, this.width, item);
    const { data: traces, layout } = compose(this.description, this.width);
    this.plot.style.height = `${layout.height}px`;
    this.plot.ariaLabel = this.description.title;
    Plotly.react(this.plot, traces, layout, PLOTLY_CONFIG);
    if (isFirst) this.plot.on("plotly_click", ({ points }) => this.click(points[0]));
    if (this.description.chooses) this.plot.tabIndex = 0;
  }

  // A figure that `chooses` a kind of thing gives each point that thing's position as `customdata`.
  click(point) {
    const { chooses, onClick } = this.description;
    if (onClick) onClick(point);
    else if (chooses && point.customdata >= 0) toggle(chooses, point.customdata);
  }

  step(event) {
    const kind = this.description.chooses;
    const step = KEY_STEPS[event.key];
    if (!kind || !step) return;
    event.preventDefault();
    const count = data.choices[kind].names.length;
    const from = state[kind] ?? (step > 0 ? -1 : 0);
    change({ [kind]: (from + step + count) % count });
  }

  async save() {
    if (this.isStale) this.draw();
    const text = await Plotly.toImage(this.plot, {
      format: "svg",
      imageDataOnly: true,
      width: null,
      height: null,
    });
    const svg = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
    svg.setAttribute("stroke-linecap", "round"); // see `dots`
    const title = document.createElementNS(svg.namespaceURI, "title");
    title.textContent = this.description.title.replace(/\p{Cc}/gu, " ");
    svg.prepend(title);
    download(this.description.title, "svg", "image/svg+xml", new XMLSerializer().serializeToString(svg));
  }
}

const figures = [];
let nextDrawing;

// Figures in view are drawn first, and one at a time, so that the page keeps answering.
function drawStale() {
  clearTimeout(nextDrawing);
  const stale = figures.filter((figure) => figure.isStale);
  for (const figure of figures) figure.host.ariaBusy = String(stale.includes(figure));
  document.body.ariaBusy = String(stale.length > 0);
  if (!stale.length) return;
  const nearest = stale.reduce((a, b) => (b.distanceFromView < a.distanceFromView ? b : a));
  const pause = nearest.distanceFromView ? 20 : 0; // lets the browser paint before work that is out of sight
  nextDrawing = setTimeout(() => {
    nearest.draw();
    drawStale();
  }, pause);
}

function startFigures() {
  figures.push(...all("[data-figure]").map((host) => new Figure(host)));
  follow(drawStale);
  addEventListener("resize", drawStale);
  addEventListener("toggle", drawStale, { capture: true });
}
