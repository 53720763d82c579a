// The one state of the page: what the reader has chosen, and where each menu stands. All else is drawn from
// it.

// Each kind of choice (a sample, a region) holds a position in `data.choices[kind].names`, or null.
const NOTHING_CHOSEN = Object.fromEntries(Object.keys(data.choices).map((kind) => [kind, null]));
const menus = all("select[name]");
const state = {
  ...NOTHING_CHOSEN,
  ...Object.fromEntries(menus.map((menu) => [menu.name, Number(menu.value)])),
};
const followers = [];

const follow = (follower) => followers.push(follower);

function change(changes) {
  // A choice can set menus too: a region brings its own pair of markers.
  const implied = Object.entries(changes).map(([kind, position]) => data.choices[kind]?.menus?.[position]);
  Object.assign(state, ...implied, changes);
  for (const menu of menus) menu.value = state[menu.name];
  for (const follower of followers) follower();
  remember();
}

// Choosing the same thing again lets go of it.
const toggle = (kind, position) => change({ [kind]: state[kind] === position ? null : position });

function chosenName(kind, position) {
  const { noun, names } = data.choices[kind];
  return `${noun} ${names[position]}`;
}

const REPORT_ID = document.getElementById("data").textContent.length; // a report made anew starts afresh

// The browser's history keeps the state while the reader is on another page.
function remember() {
  history.replaceState({ report: REPORT_ID, state }, "");
}

function startState() {
  for (const menu of menus)
    menu.addEventListener("change", () => change({ [menu.name]: Number(menu.value) }));
  for (const link of all("a[data-chooses]")) {
    link.addEventListener("click", () => change({ [link.dataset.chooses]: Number(link.dataset.position) }));
  }
  addEventListener("keydown", (event) => event.key === "Escape" && change(NOTHING_CHOSEN));
  addEventListener("hashchange", remember);
  change(history.state?.report === REPORT_ID ? history.state.state : {});
}
