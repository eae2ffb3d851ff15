// Sums over the selected time and tracks. They have a column for each metric, and one more for the
// variance of a chosen metric of the heap. A comparison's first two columns are the sides of the
// chosen metric; if it has formulas, all metrics of one side and then of the other follow.
import { cellsFor } from "./heap.js";

/** @import { Model } from "./model.js" */
/** @import { State } from "./state.js" */
/** @typedef {{self: Float64Array[], total: Float64Array[]}} Sums by column, then by row */

/** The columns of the chosen metric. @param {Model} model @param {number} metric */
export function chosenColumns(model, metric) {
  return model.sideRuns ? [0, 1] : [metric];
}

/** One side's cost in each metric, from a row's columns. @param {Model} model @param {number[]} costs @param {number} side */
export function metricsOfSide({ sideRuns, metrics }, costs, side) {
  return sideRuns ? costs.slice(2 + side * metrics.length) : costs;
}

/** @param {Model} model @param {State} state */
function keptTracks(model, state) {
  const isAll = model.sideRuns || !state.tracks.length;
  const kept = new Uint8Array(model.tracks.length).fill(isAll ? 1 : 0);
  for (const track of state.tracks) kept[track] = 1;
  return kept;
}

/** @param {Model} model @param {number} metric @param {number[]} range */
function keptBuckets(model, metric, range) {
  const isAll = !range.length || model.sideRuns || model.metrics[metric]?.isTimeless;
  return isAll ? [0, model.buckets] : range;
}

/** @param {Float64Array} costs @param {Uint32Array} parent */
export function addToParents(costs, parent) {
  for (let row = costs.length - 1; row > 0; row--) costs[parent[row]] += costs[row];
  return costs;
}

/**
 * The selected cost of the stacks that end at each step.
 * @param {Model} model @param {State} state
 * @param {number[]} wanted metrics @returns {Float64Array[]} by side, then by metric wanted
 */
function sumCells(model, state, wanted) {
  const { step, metric, track, bucket, cost } = cellsFor(model, state.range);
  const runs = model.sideRuns ?? [1];
  const sums = runs.flatMap(() => wanted.map(() => new Float64Array(model.steps.node.length)));
  const sideStride = model.sideRuns ? wanted.length : 0;
  const kept = keptTracks(model, state);
  const [columnOf, from, to] = [0, 0, 0].map(() => new Int32Array(2 * model.metrics.length));
  wanted.forEach((id, column) => {
    columnOf[id] = column;
    [from[id], to[id]] = keptBuckets(model, id, state.range);
  });
  for (let cell = 0; cell < cost.length; cell++) {
    const id = metric[cell];
    if (bucket[cell] >= from[id] && bucket[cell] < to[id] && kept[track[cell]])
      sums[columnOf[id] + sideStride * track[cell]][step[cell]] += cost[cell];
  }
  return sums.map((column, at) => {
    const count = runs[Math.floor(at / wanted.length)];
    return count > 1 ? column.map((sum) => sum / count) : column;
  });
}

/** @type {{cells: Model["cells"], key: string, columns: Float64Array[]} | undefined} */
let lastSteps;

/** That for every column. No filter changes it. @param {Model} model @param {State} state */
function stepColumns(model, state) {
  const { cells, metrics, sideRuns } = model;
  const key = JSON.stringify([state.metric, state.range, state.tracks]);
  if (lastSteps?.cells === cells && lastSteps.key === key) return lastSteps.columns;
  const sum = (/** @type {number[]} */ wanted) => sumCells(model, state, wanted);
  const variance =
    metrics[state.metric].unseen === undefined ? [] : [metrics.length + state.metric];
  const columns = sideRuns
    ? [...sum([state.metric]), ...(model.derived.length ? sum([...metrics.keys()]) : [])]
    : sum([...metrics.keys(), ...variance]);
  lastSteps = { cells, key, columns };
  return columns;
}

/** @param {Model} model @param {State} state @returns {Sums} */
export function sumNodes(model, state) {
  const { steps, nodes } = model;
  const self = stepColumns(model, state).map((column) => {
    const sums = new Float64Array(nodes.parent.length);
    for (let step = 1; step < column.length; step++) sums[steps.node[step]] += column[step];
    return sums.fill(0, 0, 1);
  });
  return { self, total: self.map((column) => addToParents(column.slice(), nodes.parent)) };
}

/** The chosen metric's columns of steps. @param {Model} model @param {State} state */
function chosenSteps(model, state) {
  return chosenColumns(model, state.metric).map((column) => stepColumns(model, state)[column]);
}

/** The size of the selected time and tracks, before any filter. @param {Model} model @param {State} state */
export function wholeCost(model, state) {
  const sides = chosenSteps(model, state);
  let sum = 0;
  for (const side of sides) for (let step = 1; step < side.length; step++) sum += side[step];
  return sum / sides.length;
}

/** Each step's own cost in the chosen metric, by side. A hidden step's goes to its caller.
 * @param {Model} model @param {State} state */
export function sumSteps(model, state) {
  const { node, parent, isHidden } = model.steps;
  if (!isHidden) return chosenSteps(model, state);
  return chosenSteps(model, state).map((column) => {
    const own = new Float64Array(column.length);
    for (let step = column.length - 1; step > 0; step--) {
      if (node[step]) own[step] += column[step];
      if (!isHidden[step]) continue;
      own[parent[step]] += own[step];
      own[step] = 0;
    }
    return own;
  });
}

/** In a total, a recursive stack counts once. @param {Model} model @param {Sums} sums @returns {Sums} */
export function sumFunctions(model, sums) {
  const { func, end } = model.nodes;
  const [self, total] = [0, 0].map(() =>
    sums.self.map(() => new Float64Array(model.functions.length)),
  );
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

/** The nodes of a function that are below no other of it. @param {Model} model @param {number} id */
export function nodesOfFunction({ nodes: { func, end } }, id) {
  const found = [];
  for (let node = func.indexOf(id, 1); node > 0; node = func.indexOf(id, end[node]))
    found.push(node);
  return found;
}

/** The selected function's total on every track, selected or not. @param {Model} model @param {State} state */
function sumTracks(model, state) {
  const { step, metric, track, bucket, cost } = cellsFor(model, state.range);
  const { steps, nodes } = model;
  const [from, to] = keptBuckets(model, state.metric, state.range);
  const inside = new Uint8Array(nodes.end.length);
  const byTrack = new Float64Array(model.tracks.length);
  for (const node of nodesOfFunction(model, state.func)) inside.fill(1, node, nodes.end[node]);
  for (let cell = 0; cell < cost.length; cell++) {
    if (!inside[steps.node[step[cell]]] || metric[cell] !== state.metric) continue;
    if (bucket[cell] >= from && bucket[cell] < to) byTrack[track[cell]] += cost[cell];
  }
  return byTrack;
}

/**
 * The same for each rank of a job, or else for each track that is a task.
 * @param {Model} model @param {State} state
 * @returns {{kind: string, members: {name: string, cost: number, tracks: number[]}[]}}
 */
export function sumMembers(model, state) {
  const byTrack = sumTracks(model, state);
  const tasks = [...model.tracks.keys()].filter((track) => model.trackFacts[track].isTask);
  if (model.ranks.length < 2) {
    const members = tasks.map((id) => ({
      name: model.tracks[id],
      cost: byTrack[id],
      tracks: [id],
    }));
    return { kind: model.trackKind, members };
  }
  /** @type {Map<number | null, {name: string, cost: number, tracks: number[]}>} */
  const ranks = new Map(
    model.ranks.map((rank) => [rank, { name: `rank ${rank}`, cost: 0, tracks: [] }]),
  );
  for (const track of tasks) {
    const member = ranks.get(model.trackFacts[track].rank);
    if (!member) continue;
    member.cost += byTrack[track];
    member.tracks.push(track);
  }
  return { kind: "ranks", members: [...ranks.values()] };
}
