// Sums over the selected time and tracks. A column is a metric, or a side of a comparison.
import { cellsFor } from "./heap.js";

/** @import { Model } from "./model.js" */
/** @import { State } from "./state.js" */
/** @typedef {{self: Float64Array[], total: Float64Array[]}} Sums by column, then by row */

/** @param {Model} model @param {number} rows */
function emptyColumns(model, rows) {
  return (model.sideRuns ?? model.metrics).map(() => new Float64Array(rows));
}

/** @param {Model} model @param {State} state */
function keptTracks(model, state) {
  const kept = new Uint8Array(model.tracks.length).fill(state.tracks.length ? 0 : 1);
  for (const track of state.tracks) kept[track] = 1;
  return kept;
}

/** @param {Float64Array} costs @param {Uint32Array} parent */
function addToParents(costs, parent) {
  for (let row = costs.length - 1; row > 0; row--) costs[parent[row]] += costs[row];
  return costs;
}

/** @param {Model} model @param {State} state @returns {Sums} */
export function sumNodes(model, state) {
  const { step, metric, track, bucket, cost } = cellsFor(model, state.range);
  const { sideRuns, steps, nodes } = model;
  const [from = 0, to = Infinity] = state.range;
  const kept = keptTracks(model, state);
  const self = emptyColumns(model, nodes.parent.length);
  for (let cell = 0; cell < cost.length; cell++) {
    const node = steps.node[step[cell]];
    if (sideRuns) {
      if (metric[cell] === state.metric)
        self[track[cell]][node] += cost[cell] / sideRuns[track[cell]];
    } else if (kept[track[cell]] && bucket[cell] >= from && bucket[cell] < to) {
      self[metric[cell]][node] += cost[cell];
    }
  }
  return { self, total: self.map((column) => addToParents(column.slice(), nodes.parent)) };
}

/** In a total, a recursive stack counts once. @param {Model} model @param {Sums} sums @returns {Sums} */
export function sumFunctions(model, sums) {
  const { func, end } = model.nodes;
  const self = emptyColumns(model, model.functions.length);
  const total = emptyColumns(model, model.functions.length);
  self.forEach((own, column) => {
    const coveredUpTo = new Uint32Array(own.length);
    const [all, nodeSelf, nodeTotal] = [total[column], sums.self[column], sums.total[column]];
    for (let node = 1; node < func.length; node++) {
      if (!nodeTotal[node]) continue;
      own[func[node]] += nodeSelf[node];
      if (node < coveredUpTo[func[node]]) continue;
      coveredUpTo[func[node]] = end[node];
      all[func[node]] += nodeTotal[node];
    }
  });
  return { self, total };
}

/** The nodes of these functions that are below no other. @param {Model} model @param {Uint8Array} chosen */
export function outermostNodes(model, chosen) {
  const { func, end } = model.nodes;
  const found = [];
  for (let node = 1; node < func.length; node = chosen[func[node]] ? end[node] : node + 1) {
    if (chosen[func[node]]) found.push(node);
  }
  return found;
}

/**
 * The cost of the selected function on each of its places and on each track.
 * @param {Model} model @param {State} state @param {number[]} outermost its nodes
 */
export function sumPlaces(model, state, outermost) {
  const { step, metric, track, bucket, cost } = cellsFor(model, state.range);
  const { steps, places, nodes } = model;
  const [from = 0, to = Infinity] = state.range;
  const kept = keptTracks(model, state);
  const inside = new Uint8Array(nodes.end.length);
  const byTrack = new Float64Array(kept.length);
  const own = new Float64Array(steps.node.length);
  for (const node of outermost) inside.fill(1, node, nodes.end[node]);
  for (let cell = 0; cell < cost.length; cell++) {
    if (!inside[steps.node[step[cell]]] || metric[cell] !== state.metric) continue;
    if (bucket[cell] < from || bucket[cell] >= to) continue;
    byTrack[track[cell]] += cost[cell];
    if (kept[track[cell]]) own[step[cell]] += cost[cell];
  }
  const all = addToParents(own.slice(), steps.parent);
  /** @type {Map<number, {self: number, total: number}>} */
  const byPlace = new Map();
  const enclosing = new Uint32Array(own.length);
  for (let at = 1; at < own.length; at++) {
    if (!all[at]) continue;
    const place = steps.place[at];
    let caller = enclosing[steps.parent[at]];
    enclosing[at] = places.func[place] === state.func ? at : caller;
    if (enclosing[at] !== at) continue;
    while (caller && places.line[steps.place[caller]] !== places.line[place])
      caller = enclosing[steps.parent[caller]];
    const sum = byPlace.get(place) ?? { self: 0, total: 0 };
    byPlace.set(place, { self: sum.self + own[at], total: sum.total + (caller ? 0 : all[at]) });
  }
  return { byPlace, byTrack };
}

/** Running and waiting cost, by track and then bucket. @param {Model} model @param {number} wanted */
export function sumActivity(model, wanted) {
  const { step, metric, track, bucket, cost } = model.cells;
  const { func, parent } = model.nodes;
  // All that a wait calls is waiting too, as when MPI spins.
  const waits = new Uint8Array(func.length);
  for (let node = 1; node < func.length; node++)
    waits[node] = waits[parent[node]] || +(model.functions[func[node]].kind === "waiting");
  const [running, waiting] = [0, 0].map(
    () => new Float32Array(model.tracks.length * model.buckets),
  );
  for (let cell = 0; cell < cost.length; cell++) {
    if (metric[cell] !== wanted) continue;
    const sums = waits[model.steps.node[step[cell]]] ? waiting : running;
    sums[track[cell] * model.buckets + bucket[cell]] += cost[cell];
  }
  return { running, waiting };
}

/** A --derive formula, in postfix order. @param {[string, number][]} steps @param {number[]} costs */
export function derivedValue(steps, costs) {
  /** @type {number[]} */
  const stack = [];
  for (const [operation, operand] of steps) {
    const [a, b] = stack.splice(stack.length - ({ m: 0, c: 0, n: 1 }[operation] ?? 2));
    const results = { m: costs[operand], c: operand, n: -a, "+": a + b, "-": a - b, "*": a * b };
    stack.push(results[/** @type {keyof results} */ (operation)] ?? a / b);
  }
  return Number.isFinite(stack[0]) ? stack[0] : 0;
}
