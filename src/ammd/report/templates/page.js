"use strict";
// Users' text reaches the page only through textContent and Option, neither of which reads markup.
const data = JSON.parse(document.getElementById("data").textContent);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const unpack = (text) => new Uint16Array(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);

function nameSamples() {
  for (const group of all('g[id^="samples"]')) {
    const positions = group.id.split("_").slice(1);
    all("use", group).forEach((mark, index) => {
      mark.dataset.sample = positions[index];
      add(mark, "title", {}, data.samples[positions[index]]);
    });
  }
  document.addEventListener("click", (event) => {
    const clicked = event.target.closest("[data-sample]");
    if (!clicked) return;
    const sample = clicked.classList.contains("followed") ? null : clicked.dataset.sample;
    for (const mark of all("[data-sample]")) mark.classList.toggle("followed", mark.dataset.sample === sample);
  });
}

// Pairs of a value and its place. A column with a `width` lies on an arcsinh axis, marked at powers of ten.
function ticks({ low, high, width }) {
  if (width) {
    const powers = Array.from({ length: 20 }, (_, k) => +`1e${Math.ceil(Math.log10(width)) + k}`);
    return [0, ...powers, ...powers.map((power) => -power)]
      .map((value) => [Math.abs(value) < 1e5 ? value : value.toExponential(), Math.asinh(value / width)])
      .filter(([, place]) => low <= place && place <= high);
  }
  const rough = (high - low) / 6, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough), first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, k) => (first + k) * step)
    .map((place) => [+place.toPrecision(12), place]);
}

function add(parent, tag, attributes, text = "") {
  const made = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return parent.appendChild(made);
}

const along = (fraction, length) => +(6 + fraction * (length - 12)).toFixed(1);

function drawAxis(plot, column, length, up) {
  const axis = add(plot, "g", { transform: up ? "rotate(-90)" : "scale(1)", "text-anchor": "middle" }), side = up ? -1 : 1;
  let path = `M0 0H${length}`;
  if (column) {
    let free = -Infinity; // a label that would touch the one before it is left out
    for (const [value, place] of ticks(column)) {
      const x = along((place - column.low) / (column.high - column.low), length), half = 3.6 * `${value}`.length;
      path += `M${x} 0v${4 * side}`;
      if (x - half < free) continue;
      add(axis, "text", { x, y: 4 + 13 * side }, value);
      free = x + half + 4;
    }
    add(axis, "text", { x: length / 2, y: 4 + 31 * side }, column.name);
  }
  add(axis, "path", { d: path, stroke: "#7b8794" });
}

function drawPoints(plot, width, height, x, y, { codes, colours, ends, names }, isChosen) {
  // What matters is drawn last: the chosen points, and the strongest values of a witness.
  // Other colours take turns, so that none lies wholly on top of another.
  const middle = (colours.length - 1) / 2, layers = Array.from({ length: 16 }, () => ({}));
  codes.forEach((code, point) => {
    const hidden = isChosen && !isChosen(point), colour = hidden ? "#eceef1" : colours[code];
    const turn = ends ? Math.abs(code - middle) : names[code] === data.others ? 0 : 1 + (point % 12);
    const rise = y ? y.steps[point] / data.top : (point * 0.618034) % 1; // one column is spread out to be seen
    const layer = layers[hidden ? 0 : 1 + turn];
    layer[colour] = `${layer[colour] ?? ""}M${along(x.steps[point] / data.top, width)} ${-along(rise, height)}h.01`;
  });
  const size = Math.min(6.4, Math.max(2.8, 200 / Math.sqrt(codes.length)));
  const dots = add(plot, "g", { "stroke-linecap": "round", "stroke-width": size });
  layers.forEach((layer, level) => {
    for (const [stroke, d] of Object.entries(layer)) {
      const marked = isChosen && level > 0;
      if (marked) add(dots, "path", { d, stroke: "#1f2933", "stroke-width": size + 2 });
      add(dots, "path", { d, stroke, "stroke-width": marked ? size + 1 : size });
    }
  });
}

// Returns its height.
function drawKey(key, width, { colours, ends, names }) {
  if (ends) {
    const left = width / 2 - 2.5 * colours.length;
    colours.forEach((fill, k) => add(key, "rect", { x: left + 5 * k, y: -9, width: 5.5, height: 10, fill }));
    for (const [x, y, anchor, text] of [[width / 2 - 12, 15, "end", ends[0]], [width / 2 + 12, 15, "start", ends[1]]]) {
      add(key, "text", { x, y, "text-anchor": anchor }, text);
    }
    return 22;
  }
  let x = 0, y = 0;
  names.slice(0, 40).forEach((name, code) => {
    const label = add(key, "text", {}, name), length = label.getComputedTextLength() + 13;
    if (x && x + length > width) [x, y] = [0, y + 16];
    add(key, "circle", { cx: x + 5, cy: y - 4, r: 4.5, fill: colours[code] });
    label.setAttribute("transform", `translate(${x + 13} ${y})`);
    x += length + 12;
  });
  return y + 8;
}

function drawPanel(svg, x, y, colouring, isChosen) {
  const whole = svg.parentElement.clientWidth, width = whole - 60, height = Math.round(0.78 * width);
  svg.replaceChildren();
  const root = add(svg, "g", { fill: "#1f2933", "font-family": "Arial, Helvetica, sans-serif", "font-size": 12 });
  const plot = add(root, "g", { transform: `translate(44 ${height + 6})` });
  drawAxis(plot, x, width, false);
  drawAxis(plot, y, height, true);
  drawPoints(plot, width, height, x, y, colouring, isChosen);
  const full = height + 64 + drawKey(add(plot, "g", { transform: "translate(0 58)" }), width, colouring);
  svg.setAttribute("width", whole);
  svg.setAttribute("viewBox", `0 0 ${whole} ${full}`);
}

function save(svg, name) {
  const file = new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: name }).click();
}

function startExplorer() {
  const root = document.getElementById("explorer"), colourings = [...data.witnesses, ...data.labels];
  const [x, y, only, left, right] = all("select", root);
  for (const column of data.columns) column.steps = unpack(column.steps);
  for (const colouring of [...colourings, ...data.subsets]) colouring.codes = unpack(colouring.codes);

  const fill = (select, texts, chosen) => texts.forEach((text, k) => select.add(new Option(text, k, k === chosen, k === chosen)));
  const columns = data.columns.map((column) => column.name), titles = colourings.map((colouring) => colouring.title);
  fill(x, columns, columns.indexOf(data.pair[0]));
  if (data.pair.length > 1) fill(y, columns, columns.indexOf(data.pair[1]));
  y.parentElement.hidden = data.pair.length < 2;
  fill(left, titles, 0);
  fill(right, titles, Math.min(data.witnesses.length || 1, titles.length - 1));
  data.subsets.forEach(({ title, names }, label) => {
    const group = Object.assign(document.createElement("optgroup"), { label: title });
    group.append(...names.map((name, code) => new Option(name, [label, code])));
    only.append(group);
  });

  function draw() {
    const [label, code] = only.value.split(",").map(Number);
    const isChosen = only.value ? (point) => data.subsets[label].codes[point] === code : null;
    for (const panel of all(".panel", root)) {
      const colouring = colourings[panel.querySelector("select").value], svg = panel.querySelector("svg");
      const pair = [data.columns[x.value], data.columns[y.value]];
      drawPanel(svg, ...pair, colouring, isChosen);
      const name = [colouring.title, ...pair.filter(Boolean).map((column) => column.name)].join(" ");
      panel.querySelector("button").onclick = () => save(svg, `${name}.svg`);
    }
  }
  for (const link of all("[data-region]")) {
    link.addEventListener("click", () => {
      const code = link.dataset.region - 1, pair = data.regionPairs[code].map((name) => columns.indexOf(name));
      only.value = [0, code];
      if (pair.length > 1 && !pair.includes(-1)) [x.value, y.value] = pair;
      draw();
    });
  }
  root.addEventListener("change", draw);
  addEventListener("resize", draw);
  draw();
}

nameSamples();
startExplorer();
