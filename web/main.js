// Puts the page together, and redraws it when the state changes.
import { followPath, hotPath } from "./branches.js";
import { showCode } from "./code.js";
import { outermostNodes } from "./costs.js";
import { showDetails } from "./details.js";
import { byId, costText, element, isDark, shareText, timeText } from "./display.js";
import { showFilters } from "./filters.js";
import { showFlame } from "./flame.js";
import { loadModel } from "./model.js";
import { select } from "./selection.js";
import { VIEWS, readState, writeState } from "./state.js";
import { openPath, showTable } from "./table.js";
import { showTimeline } from "./timeline.js";

/** @import { Scene } from "./display.js" */
/** @import { Change, State } from "./state.js" */

const pageModel = await loadModel(byId("payload").textContent ?? "");
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const metricMenu = /** @type {HTMLSelectElement} */ (byId("metric"));
const searchable = pageModel.functions.map(({ name, label }) => `${name}\n${label}`.toLowerCase());
/** @type {Scene} */
let shown;

/** @param {State} state @returns {Scene} */
function sceneFor(state) {
  const wanted = state.search.toLowerCase();
  const matches = wanted
    ? Uint8Array.from(searchable, (text, id) => +(id > 0 && text.includes(wanted)))
    : null;
  return { ...select(pageModel, state), state, matches, change: changeState };
}

/** @param {Scene} scene */
function showControls({ model, state, forest, root, matches }) {
  const matched =
    matches &&
    outermostNodes(model, matches).reduce(
      (sum, node) => sum + forest.sizeAt(forest.sums.total, node),
      0,
    );
  const text = (/** @type {number} */ cost) => costText(model.metrics[state.metric], cost);
  const notes = [
    model.sideRuns ? root.total.slice(0, 2).map(text).join(" → ") : text(root.size),
    state.range.map((bucket) => timeText(bucket * model.bucketSpan)).join(" to "),
    state.tracks.length ? `${state.tracks.length} of ${model.tracks.length} tracks` : "",
  ];
  for (const view of VIEWS) byId(`view-${view}`).ariaPressed = String(view === state.view);
  searchBox.value = state.search;
  metricMenu.selectedIndex = state.metric;
  byId("matched").textContent = matched === null ? "" : `${shareText(matched, root.size)} matched`;
  byId("selection").textContent = notes.filter(Boolean).join(" · ");
  byId("reset").hidden = !(
    state.zoom.length ||
    state.range.length ||
    state.tracks.length ||
    state.func
  );
}

function render() {
  shown = sceneFor(readState(pageModel));
  const isFlame = VIEWS.indexOf(shown.state.view) < 2;
  byId("flame-scroll").hidden = !isFlame;
  const isSource = shown.state.view === "source";
  byId("table").hidden = isFlame || isSource;
  byId("code").hidden = !isSource;
  byId("tip").hidden = true;
  showControls(shown);
  showFilters(shown);
  showTimeline(shown);
  showDetails(shown);
  (isFlame ? showFlame : isSource ? showCode : showTable)(shown);
}

/** @type {Change} */
function changeState(changes, isMinor = false) {
  writeState({ ...shown.state, ...changes }, isMinor);
  render();
}

/** @param {string} view */
function chooseView(view) {
  changeState({ view, zoom: [] });
  byId(byId("table").hidden ? "flame-scroll" : "table").focus();
}

function showHotPath() {
  const view = shown.state.view === "flat" ? "top-down" : shown.state.view;
  const { root } = sceneFor({ ...shown.state, view });
  const start = followPath(root, shown.state.zoom);
  const path = [...start.slice(1).map(({ func }) => func), ...hotPath(start[start.length - 1])];
  openPath(view, path);
  changeState({ view, func: path.at(-1) ?? 0, zoom: VIEWS.indexOf(view) < 2 ? path : [] });
}

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  render();
}

/** @param {KeyboardEvent} event */
function handleKey(event) {
  if (event.target === searchBox && ["Escape", "Enter"].includes(event.key)) searchBox.blur();
  if (event.target === searchBox || event.ctrlKey || event.metaKey || event.altKey) return;
  const view = VIEWS[Number(event.key) - 1];
  const action =
    {
      "/": () => searchBox.focus(),
      h: showHotPath,
      t: () => byId("theme").click(),
      Escape: () => byId("reset").click(),
    }[event.key] ??
    (view && (() => chooseView(view)));
  if (!action) return;
  event.preventDefault();
  action();
}

const [pageTitle, ...pageFacts] = pageModel.heading.trim().split("\n");
document.title = `${pageTitle} · Sonde`;
byId("title").textContent = pageTitle;
byId("facts").replaceChildren(...pageFacts.map((fact) => element("span", "", fact)));
byId(pageModel.sideRuns ? "legend-diff" : "legend").hidden = false;
metricMenu.append(...pageModel.metrics.map(({ name }) => element("option", "", name)));
metricMenu.onchange = () => changeState({ metric: metricMenu.selectedIndex });
searchBox.oninput = () => changeState({ search: searchBox.value }, !!shown.state.search);
for (const view of VIEWS) byId(`view-${view}`).onclick = () => chooseView(view);
byId("hot").onclick = showHotPath;
byId("reset").onclick = () => changeState({ zoom: [], range: [], tracks: [], func: 0 });
byId("theme").onclick = () => setTheme(!isDark());
addEventListener("keydown", handleKey);
addEventListener("popstate", render);
addEventListener("resize", render);
setTheme(matchMedia("(prefers-color-scheme: dark)").matches);
document.body.dataset.ready = "yes";
