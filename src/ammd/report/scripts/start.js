// Runs last, when every figure has been described.

for (const host of all("[data-table]")) new Table(host);
startSearch();
startFigures();
startPrint();
startState();
