// On paper nothing can be opened or scrolled, so all is shown, at the paper's width.

const isPrinting = () => document.documentElement.classList.contains("printing");

function setPrinting(printing) {
  if (printing === isPrinting()) return;
  document.documentElement.classList.toggle("printing", printing);
  for (const details of all(printing ? "details:not([open])" : "details.opened-to-print")) {
    details.classList.toggle("opened-to-print", printing);
    details.open = printing;
  }
  change({});
  // The browser prints as soon as this returns.
  if (printing) figures.filter((figure) => figure.isStale).forEach((figure) => figure.draw());
}

function startPrint() {
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
  matchMedia("print").addEventListener("change", ({ matches }) => setPrinting(matches));
}
