// Puts the page together, and redraws it when the state changes.
import { showChart } from "./chart.js";
import { showCode } from "./code.js";
import { showControls } from "./controls.js";
import { showDetails } from "./details.js";
import { byId, chooseModuleColours, element, isDark, remembered } from "./display.js";
import { functionsWithCode } from "./excerpts.js";
import { showFilters } from "./filters.js";
import { showFlame, showGraph } from "./flame.js";
import { focusView, handleKey, holderOf } from "./keys.js";
import { loadModel } from "./model.js";
import { searchFunctions, showSearch } from "./search.js";
import { select } from "./selection.js";
import { readState, settleState, writeState } from "./state.js";
import { stretchesOf } from "./stretches.js";
import { showTable } from "./table.js";
import { showTimeline } from "./timeline.js";
import { showTrace } from "./trace.js";

/** @import { Scene } from "./display.js" */
/** @import { Change, State } from "./state.js" */

/** The others are tables. @type {Record<string, (scene: Scene) => void>} */
const PAINTERS = {
  flame: showFlame,
  inverted: showFlame,
  graph: showGraph,
  chart: showChart,
  trace: showTrace,
  source: showCode,
};

const PREPARING_DELAY_MS = 300;

const pageModel = await loadModel(byId("payload").textContent ?? "");
const matchesOf = remembered((/** @type {string} */ text) => searchFunctions(pageModel, text));
/** @type {Scene} */
let shown;

/** The views of one function start with the one that costs most itself. @param {State} state @returns {State} */
function withFunction(state) {
  if (state.func || state.centre || !["graph", "source"].includes(state.view)) return state;
  const { forest } = select(pageModel, state);
  const { self } = forest.functionSums();
  const cost = (/** @type {number} */ func) => forest.sizeAt(self, func);
  const centre = [...self[0].keys()].reduce((most, func) =>
    cost(func) > cost(most) ? func : most,
  );
  if (state.view === "graph") return { ...state, centre };
  return { ...state, func: functionsWithCode(forest)[0] ?? centre };
}

/** A click on a button leaves the keys with the view, and so does whatever removes the focused element.
 * @param {Scene} scene */
function keepFocus(scene) {
  const focused = document.activeElement;
  const isClicked = focused?.matches("button:not(:focus-visible), button:disabled");
  if (focused === document.body || isClicked || !focused?.checkVisibility()) focusView(scene);
}

/** @param {State} state */
function render(state) {
  const { view, search } = state;
  const holder = holderOf(view);
  const matches = matchesOf([search], search);
  shown = { ...select(pageModel, state), state, matches, change: changeState };
  document.body.dataset.view = view;
  for (const id of ["flame-scroll", "trace-scroll", "table", "code"])
    byId(id).hidden = byId(id) !== holder;
  byId("picture").hidden = !byId("picture").contains(holder);
  byId("tip").hidden = byId("menu").hidden = true;
  showControls(pageModel, shown);
  showFilters(shown);
  showSearch(shown);
  showTimeline(shown);
  showDetails(shown);
  (PAINTERS[view] ?? showTable)(shown);
  keepFocus(shown);
}

/** @type {Change} */
function changeState(changes, isMinor = false) {
  const state = withFunction(settleState(pageModel, { ...shown.state, ...changes }));
  writeState(pageModel, state, isMinor);
  render(state);
}

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
}

/** The tracks' height can be dragged, which changes every picture's room. */
function redrawOnResize() {
  const sizeOf = () => `${innerWidth} ${innerHeight} ${byId("tracks").style.height}`;
  let size = sizeOf();
  const redraw = () => {
    if (size !== sizeOf()) render(shown.state);
    size = sizeOf();
  };
  addEventListener("resize", redraw);
  new MutationObserver(redraw).observe(byId("tracks"), { attributeFilter: ["style"] });
}

const [pageTitle, ...pageFacts] = pageModel.heading.trim().split("\n");
const help = /** @type {HTMLDialogElement} */ (byId("keys"));
document.title = `${pageTitle} · Sonde`;
byId("title").textContent = pageTitle;
byId("facts").replaceChildren(...pageFacts.map((fact) => element("span", "", fact)));
byId(pageModel.sideRuns ? "legend-diff" : "legend").hidden = false;
byId("metric").append(...pageModel.metrics.map(({ name }) => element("option", "", name)));
byId("theme").onclick = () => (setTheme(!isDark()), render(shown.state));
byId("help").onclick = () => help.showModal();
help.onclick = () => help.close();
addEventListener("keydown", (event) => handleKey(shown, event));
addEventListener("popstate", () => render(withFunction(readState(pageModel))));
chooseModuleColours(pageModel);
setTheme(matchMedia("(prefers-color-scheme: dark)").matches);
render(withFunction(readState(pageModel)));
redrawOnResize();
document.body.dataset.ready = "yes";
// The views of time are got ready while the reader looks at the first picture.
setTimeout(() => stretchesOf(pageModel, shown.state.metric), PREPARING_DELAY_MS);
