// The search: what its matches cost, and a list that leads to each of them.
import { actionButtons } from "./actions.js";
import { followPath } from "./branches.js";
import { addToParents } from "./costs.js";
import { byId, costText, element, remembered, shareText, withBar } from "./display.js";
import { matchFunctions } from "./patterns.js";
import { matchesOfFilter } from "./selection.js";

/** @import { Scene } from "./display.js" */
/** @import { Model } from "./model.js" */
/** @import { State } from "./state.js" */

const MOST_LISTED = 100;
const LEAST_IN_SIGHT = 0.03; // of the graph's width; a thinner match is zoomed to

export const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const costsInZoom = remembered(sumZoomed);
let cursor = 0;

/** By the rule of the filters. A pattern that is half typed matches nothing. @param {Model} model @param {string} pattern */
export function searchFunctions(model, pattern) {
  if (!pattern) return null;
  return matchesOfFilter(model, "focus", pattern) ?? new Uint8Array(model.functions.length);
}

/** Says why nothing is listed. @param {Scene} scene */
function emptyListText({ model, state: { search }, matches }) {
  if (!matchesOfFilter(model, "focus", search)) return "not a name or a regular expression";
  if (matches?.includes(1)) return "no match has any cost here";
  const hasOtherCase = matchFunctions(model, search, { ignoresCase: true }).includes(1);
  return hasOtherCase ? "matches only with other capitals" : "no function matches";
}

/** The zoom, as far as it exists. Tables fold recursion, so only graphs' paths are stacks. @param {Scene} scene */
function zoomedPath({ state, root }) {
  if (!["flame", "inverted"].includes(state.view)) return [];
  return state.zoom.slice(0, followPath(root, state.zoom).length - 1);
}

/** Whether a stack begins with a path, or from its other end. @param {Model} model @param {number[]} path @param {boolean} isInverted */
function stacksOnPath({ nodes: { parent, func, depth } }, path, isInverted) {
  const fits = new Uint8Array(func.length).fill(1);
  for (let node = 1; node < func.length && path.length; node++) {
    if (isInverted) {
      let step = 0;
      for (let at = node; at && func[at] === path[step]; at = parent[at]) step++;
      fits[node] = +(step >= path.length);
    } else {
      const wanted = path[depth[node] - 1] ?? func[node];
      fits[node] = fits[parent[node]] & +(func[node] === wanted);
    }
  }
  for (let node = 1; node < func.length && path.length; node++)
    if (depth[node] < path.length) fits[node] = 0;
  return fits;
}

/** The cost of each node and function, in the stacks that are zoomed to. @param {Scene} scene */
function sumZoomed(scene) {
  const { model, state, forest } = scene;
  const { parent, func, end } = model.nodes;
  const fits = stacksOnPath(model, zoomedPath(scene), state.view === "inverted");
  const own = new Float64Array(func.length);
  for (let node = 1; node < func.length; node++)
    if (fits[node]) own[node] = forest.sizeAt(forest.sums.self, node);
  const all = addToParents(own.slice(), parent);
  const [self, total] = [0, 0].map(() => new Float64Array(model.functions.length));
  const [coveredUpTo, heaviest] = [0, 0].map(() => new Uint32Array(model.functions.length));
  for (let node = 1; node < func.length; node++) {
    const id = func[node];
    self[id] += own[node];
    if (node < coveredUpTo[id]) continue;
    coveredUpTo[id] = end[node];
    total[id] += all[node];
    if (!heaviest[id] || all[node] > all[heaviest[id]]) heaviest[id] = node;
  }
  return { all, self, total, heaviest };
}

/** What shows a function: its heaviest call if the view can, or else all of its calls as one.
 * @param {Scene} scene @param {ReturnType<typeof sumZoomed>} costs @param {number} func @returns {Partial<State>} */
function wayTo({ model: { nodes }, state }, { all, self, heaviest }, func) {
  if (state.view === "inverted" && self[func]) return { zoom: [func] };
  if (["chart", "trace", "source", "flat"].includes(state.view)) return {};
  if (state.view !== "flame") return { view: "graph", centre: func, zoom: [] };
  const zoom = [];
  for (let node = heaviest[func]; node; node = nodes.parent[node]) zoom.push(nodes.func[node]);
  return all[heaviest[func]] < LEAST_IN_SIGHT * all[0] ? { zoom: zoom.reverse() } : {};
}

/** @param {Scene} scene @param {ReturnType<typeof sumZoomed>} costs @param {number} func */
function matchElement({ model, state }, { all, self, total }, func) {
  const { name, label, module } = model.functions[func];
  const figure = (/** @type {number} */ cost) =>
    element("td", "figure", cost ? costText(model.metrics[state.metric], cost) : "");
  const row = element(
    "tr",
    "",
    withBar(element("td", "figure", shareText(total[func], all[0])), total[func] / all[0]),
    figure(total[func]),
    figure(self[func]),
    element("td", "label", label, " ", element("span", "dim", module)),
  );
  row.title = name;
  return row;
}

/** @param {Scene} scene @param {Uint8Array} matches @param {ReturnType<typeof sumZoomed>} costs */
function showList(scene, matches, costs) {
  const found = [...matches.keys()].filter((func) => func && matches[func] && costs.total[func]);
  const listed = found.sort((a, b) => costs.total[b] - costs.total[a]).slice(0, MOST_LISTED);
  const rows = listed.map((func) => matchElement(scene, costs, func));
  const pick = (/** @type {number} */ func, /** @type {boolean} */ wantsGraph) => {
    searchBox.blur();
    const way = wantsGraph ? { view: "graph", centre: func, zoom: [] } : wayTo(scene, costs, func);
    scene.change({ ...way, func });
  };
  const point = (/** @type {number} */ at) => {
    cursor = Math.max(Math.min(at, rows.length - 1), 0);
    rows.forEach((row, other) => (row.ariaSelected = String(other === cursor)));
  };
  rows.forEach((row, at) => (row.onclick = (event) => pick(listed[at], event.shiftKey)));
  point(cursor);
  byId("match-rows").replaceChildren(...rows);
  const cut = found.length > listed.length ? `the costliest ${listed.length} of ` : "";
  const count = `${cut}${found.length} function${found.length > 1 ? "s" : ""}`;
  byId("match-count").textContent = found.length ? count : emptyListText(scene);
  byId("match-actions").replaceChildren(...(found.length ? actionButtons(scene, 0) : []));
  searchBox.onkeydown = (event) => {
    const move = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!rows.length || !(move || event.key === "Enter")) return;
    event.preventDefault();
    if (!move) return pick(listed[cursor], event.shiftKey);
    point(cursor + move);
    rows[cursor].scrollIntoView({ block: "nearest" });
  };
}

/** @param {Scene} scene */
export function showSearch(scene) {
  const { model, state, forest, matches } = scene;
  if (searchBox.value !== state.search) searchBox.value = state.search;
  searchBox.oninput = () => {
    cursor = 0;
    scene.change({ search: searchBox.value }, true);
  };
  searchBox.onkeydown = null;
  byId("matches").hidden = !matches;
  byId("matched").textContent = "";
  if (!matches) return;
  const path = zoomedPath(scene);
  const costs = costsInZoom([forest, path.length && `${state.view} ${path}`], scene);
  const { func, end } = model.nodes;
  let matched = 0;
  for (let node = 1; node < func.length; node = matches[func[node]] ? end[node] : node + 1)
    if (matches[func[node]]) matched += costs.all[node];
  const base = path.length ? "the zoom" : "all";
  byId("matched").textContent = `Matches: ${shareText(matched, costs.all[0])} of ${base}`;
  showList(scene, matches, costs);
}

// The list is open while the box has the focus, so a click in it must not take that away.
byId("matches").onmousedown = (event) => event.preventDefault();
