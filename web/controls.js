// The buttons and menus around the view, and the trail of what has been chosen.
import { momentText } from "./axis.js";
import { followPath, hotPath } from "./branches.js";
import { byId, costText, element } from "./display.js";
import { select } from "./selection.js";
import { VIEWS, undo, viewsOf } from "./state.js";
import { openPath } from "./table.js";
import { fullTrackName, groupsOf, orderOf } from "./tracks.js";

/** @import { Scene } from "./display.js" */
/** @import { Model } from "./model.js" */
/** @import { State } from "./state.js" */

const TREE_VIEWS = ["flame", "inverted", "top-down", "bottom-up"];
const VIEWS_OF_TIME = ["chart", "trace"];

/** @param {Scene} scene @param {string} view */
export function chooseView({ model, state, change }, view) {
  if (viewsOf(model, state.metric).includes(view)) change({ view, zoom: [], centre: 0 });
}

/** @param {Model} pageModel @param {Scene} scene */
export function showHotPath(pageModel, { state, change }) {
  const keepsView = TREE_VIEWS.includes(state.view);
  const view = keepsView ? state.view : state.view === "flat" ? "top-down" : "flame";
  const { root } = select(pageModel, { ...state, view });
  const start = followPath(root, keepsView ? state.zoom : []);
  const path = [...start.slice(1).map(({ func }) => func), ...hotPath(start[start.length - 1])];
  openPath(view, path);
  change({ view, func: path.at(-1) ?? 0, zoom: VIEWS.indexOf(view) < 2 ? path : state.zoom });
}

/** @param {Scene} scene */
export function reset({ change }) {
  change({ zoom: [], time: [], tracks: [], func: 0, search: "" });
}

/** @param {Scene} scene */
function tracksText(scene) {
  const { model, state } = scene;
  const chosen = new Set(state.tracks);
  const isAllOf = (/** @type {{tracks: number[]}} */ { tracks }) =>
    tracks.length === chosen.size && tracks.every((track) => chosen.has(track));
  if (chosen.size < 2) return chosen.size ? fullTrackName(model, state.tracks[0]) : "";
  return groupsOf(scene).find(isAllOf)?.name ?? `${chosen.size} of ${model.tracks.length} tracks`;
}

/** Sums go by whole buckets, so outside the views of time those are the span. @param {Scene} scene */
function timeSpanText({ model, state }) {
  const [from, to] = VIEWS_OF_TIME.includes(state.view)
    ? state.time
    : state.range.map((bucket) => bucket * model.bucketSpan);
  const step = Math.min((to - from) / 100, 1e4);
  return state.time.length ? `${momentText(from, step)} to ${momentText(to, step)}` : "";
}

/** Each choice is a button that takes it back. @param {Scene} scene */
function showTrail(scene) {
  const { model, state, root, change } = scene;
  const zoomed = TREE_VIEWS.includes(state.view) ? followPath(root, state.zoom).at(-1) : root;
  /** @type {[string, Partial<State>][]} */
  const choices = [
    [timeSpanText(scene), { time: [] }],
    [tracksText(scene), { tracks: [] }],
    [zoomed?.func ? `zoom ${model.functions[zoomed.func].label}` : "", { zoom: [] }],
  ];
  const chips = choices
    .filter(([text]) => text)
    .map(([text, undoing]) => {
      const chip = element("button", "choice", element("span", "label", text), "✕");
      chip.title = `Let go of ${text}`;
      chip.onclick = () => change(undoing);
      return chip;
    });
  const text = (/** @type {number} */ cost) => costText(model.metrics[state.metric], cost);
  byId("selection").textContent = model.sideRuns
    ? root.total.slice(0, 2).map(text).join(" → ")
    : text(root.size);
  byId("trail").replaceChildren(...chips);
  byId("reset").hidden = !(chips.length || state.func || state.search);
  byId("undo").hidden = !history.state;
}

/** @param {Model} pageModel @param {Scene} scene */
export function showControls(pageModel, scene) {
  const { model, state, change } = scene;
  const metricMenu = /** @type {HTMLSelectElement} */ (byId("metric"));
  const orderMenu = /** @type {HTMLSelectElement} */ (byId("order"));
  const offered = viewsOf(model, state.metric);
  for (const view of VIEWS) {
    const tab = byId(`view-${view}`);
    tab.hidden = !offered.includes(view);
    tab.ariaPressed = String(view === state.view);
    tab.onclick = () => chooseView(scene, view);
  }
  metricMenu.selectedIndex = state.metric;
  metricMenu.onchange = () => change({ metric: metricMenu.selectedIndex });
  orderMenu.hidden = model.tracks.length < 2;
  orderMenu.value = orderOf(scene);
  orderMenu.onchange = () => {
    byId("tracks").scrollTop = 0;
    change({ order: orderMenu.value }, true);
  };
  byId("hot").onclick = () => showHotPath(pageModel, scene);
  byId("reset").onclick = () => reset(scene);
  byId("undo").onclick = undo;
  showTrail(scene);
}
