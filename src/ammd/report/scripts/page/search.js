// The bar at the top: a search for anything that can be chosen, and what is chosen now.

function startSearch() {
  const search = document.getElementById("search");
  const entries = Object.entries(data.choices).flatMap(([kind, { names }]) =>
    names.map((name, position) => ({ kind, position, name, label: chosenName(kind, position) })),
  );
  document
    .getElementById("choices")
    .append(...entries.map(({ label }) => element("option", { value: label })));

  function choose(entry) {
    search.value = "";
    change({ [entry.kind]: entry.position });
  }

  // An entry picked from the list comes whole, without the `inputType` of typing.
  search.addEventListener("input", (event) => {
    search.setCustomValidity("");
    const picked = !event.inputType || event.inputType === "insertReplacementText";
    const entry = picked && entries.find(({ label }) => label === search.value);
    if (entry) choose(entry);
  });
  search.form.addEventListener("submit", (event) => {
    event.preventDefault();
    const entry = bestMatch(entries, search.value);
    if (entry) return choose(entry);
    search.setCustomValidity("Nothing on this page has that name.");
    search.reportValidity();
  });
  follow(showChosen);
}

function bestMatch(entries, typed) {
  const text = typed.trim().toLowerCase();
  if (!text) return undefined;
  return (
    entries.find(({ name, label }) => name === typed || label === typed) ??
    entries.find(({ name }) => name.toLowerCase() === text) ??
    entries.find(({ label }) => `${label.toLowerCase()}:`.startsWith(`${text}:`)) ??
    entries.find(({ label }) => label.toLowerCase().includes(text))
  );
}

function showChosen() {
  const kinds = Object.keys(data.choices).filter((kind) => state[kind] !== null);
  const chips = kinds.map((kind) => {
    const chip = button(chosenName(kind, state[kind]), () => change({ [kind]: null }), "chip");
    return Object.assign(chip, { title: "Let go of this" });
  });
  document.getElementById("chosen").replaceChildren(...chips);
}
