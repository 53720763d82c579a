// Tables that sort, save as CSV, and mark the row that is chosen. See report/tables.py for their data.

const FIRST_ROWS = 12;
const collator = new Intl.Collator("en", { numeric: true }); // so that day 2 comes before day 10

class Table {
  constructor(host) {
    Object.assign(this, data.tables[host.dataset.table]);
    this.order = range(this.columns[0].texts.length);
    this.expanded = this.order.length <= 2 * FIRST_ROWS;
    this.rows = [];
    this.headers = this.columns.map((column, position) => {
      const properties = { scope: "col", className: column.style, onclick: () => this.sort(position) };
      return element("th", properties, button(column.title, null));
    });
    this.body = element("tbody");
    const head = element("thead", {}, element("tr", {}, ...this.headers));
    const save = button("Save as CSV", () => download(this.title, "csv", "text/csv", this.csv));
    host.append(
      element("div", { className: "tools" }, element("h3", {}, this.title), save),
      element("table", { ariaLabel: this.title }, head, this.body),
    );
    if (!this.expanded) host.append(this.expander());
    follow(() => this.show());
  }

  expander() {
    const text = () =>
      this.expanded ? "Show fewer rows" : `Show all ${this.order.length.toLocaleString("en")} rows`;
    const expander = button(text(), () => {
      this.expanded = !this.expanded;
      expander.textContent = text();
      this.show();
    });
    return expander;
  }

  sort(position) {
    const header = this.headers[position];
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of this.headers) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const { values, texts } = this.columns[position];
    const isBlank = (row) => Number(texts[row] === ""); // blanks stay last, either way
    const compare = values ? (a, b) => values[a] - values[b] : (a, b) => collator.compare(texts[a], texts[b]);
    this.order.sort((a, b) => isBlank(a) - isBlank(b) || sign * compare(a, b));
    this.show();
  }

  isChosen(row) {
    const keys = Object.keys(this.chooses);
    return keys.length > 0 && keys.every((key) => state[key] === this.chooses[key][row]);
  }

  choose(row) {
    const changes = Object.entries(this.chooses).map(([key, positions]) => [key, positions[row]]);
    if (changes.length === 1 && changes[0][0] in data.choices) toggle(...changes[0]);
    else change(Object.fromEntries(changes));
  }

  // The chosen row is shown even if it is not among the first.
  show() {
    const whole = this.expanded || isPrinting();
    const shown = this.order.filter((row, place) => whole || place < FIRST_ROWS || this.isChosen(row));
    const rows = shown.map((row) => (this.rows[row] ??= this.makeRow(row)));
    shown.forEach((row) => this.rows[row].classList.toggle("chosen", this.isChosen(row)));
    const before = [...this.body.children];
    const unchanged = rows.length === before.length && rows.every((row, place) => row === before[place]);
    if (unchanged) return; // moving a row would take the keyboard's focus from it
    this.body.replaceChildren(...rows);
  }

  makeRow(row) {
    const choosable = Object.keys(this.chooses).length > 0;
    const cells = this.columns.map((column, position) => {
      const content = choosable && position === 0 ? button(column.texts[row], null) : column.texts[row];
      const cell = element("td", { className: column.style }, content);
      cell.dataset.title = column.title; // a phone shows it beside the value
      return cell;
    });
    const made = element("tr", { className: this.tones[row] ?? "" }, ...cells);
    if (choosable) {
      made.classList.add("choosable");
      made.addEventListener("click", () => this.choose(row));
    }
    return made;
  }
}
