"use strict";
// Users' text reaches the page only through textContent, Option and fillText, none of which reads markup.
const data = JSON.parse(document.getElementById("data").textContent);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const unpack = (text) => new Uint16Array(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);

function nameSamples() {
  for (const group of all('g[id^="samples"]')) {
    const positions = group.id.split("_").slice(1);
    all("use", group).forEach((mark, index) => {
      const title = document.createElementNS(mark.namespaceURI, "title");
      title.textContent = data.samples[positions[index]];
      mark.dataset.sample = positions[index];
      mark.append(title);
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

function drawAxis(pen, column, length, up) {
  pen.save();
  if (up) pen.rotate(-Math.PI / 2);
  const side = up ? -1 : 1;
  pen.fillStyle = "#7b8794";
  pen.fillRect(0, 0, length, side);
  if (column) {
    pen.fillStyle = "#1f2933";
    for (const [value, place] of ticks(column)) {
      const at = 6 + ((place - column.low) / (column.high - column.low)) * (length - 12);
      pen.fillRect(at, 0, 1, 4 * side);
      pen.fillText(value, at, 14 * side, length / 6);
    }
    pen.fillText(column.name, length / 2, 32 * side, length);
  }
  pen.restore();
}

function drawPoints(canvas, x, y, colouring, isChosen) {
  const { clientWidth, clientHeight } = canvas, density = Math.max(2, devicePixelRatio);
  [canvas.width, canvas.height] = [clientWidth * density, clientHeight * density];
  const pen = canvas.getContext("2d"), width = clientWidth - 52, height = clientHeight - 50;
  pen.scale(density, density);
  pen.translate(44, height + 6);
  Object.assign(pen, { font: "12px Arial, sans-serif", textAlign: "center", textBaseline: "middle", lineWidth: 0.5 });
  drawAxis(pen, x, width, false);
  drawAxis(pen, y, height, true);

  // What matters is drawn last: the chosen points, and the strongest values of a witness.
  const { codes, colours, ends } = colouring, middle = (colours.length - 1) / 2;
  const isShown = isChosen ?? (() => true);
  const layer = (point) => (isShown(point) ? 1 + (ends ? Math.abs(codes[point] - middle) : 0) : 0);
  const radius = Math.min(3.2, Math.max(1.3, 100 / Math.sqrt(codes.length)));
  for (const point of [...codes.keys()].sort((a, b) => layer(a) - layer(b))) {
    const rise = y ? y.steps[point] / data.top : (point * 0.618034) % 1; // one column is spread out to be seen
    pen.fillStyle = isShown(point) ? colours[codes[point]] : "#eceef1";
    pen.beginPath();
    pen.arc(6 + (x.steps[point] / data.top) * (width - 12), -6 - rise * (height - 12), isChosen?.(point) ? radius + 1 : radius, 0, 2 * Math.PI);
    pen.fill();
    if (isChosen?.(point)) pen.stroke();
  }
}

function drawKey(key, { colours, ends, names }) {
  const element = (tag, text, background = "") => {
    const made = document.createElement(tag);
    made.textContent = text;
    made.style.background = background;
    return made;
  };
  key.classList.toggle("scale", Boolean(ends));
  if (ends) {
    const bar = element("i", "", `linear-gradient(to right, ${colours})`);
    return key.replaceChildren(element("span", ends[0]), bar, element("span", ends[1]));
  }
  key.replaceChildren(...names.map((name, code) => {
    const entry = element("span", name);
    entry.prepend(element("i", "", colours[code]));
    return entry;
  }));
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
      const colouring = colourings[panel.querySelector("select").value];
      drawPoints(panel.querySelector("canvas"), data.columns[x.value], data.columns[y.value], colouring, isChosen);
      drawKey(panel.querySelector(".key"), colouring);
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
