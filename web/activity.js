// The cost of each track: in all, and along the time axis.
import { cellsFor } from "./heap.js";

/** @import { Model } from "./model.js" */
/** @import { State } from "./state.js" */

/** Cost is of four kinds, which these bits number. */
export const WAITING = 1;
export const MARKED = 2;
export const KINDS = 4;

/** @type {WeakMap<Model["nodes"], Uint8Array>} */
const knownWaits = new WeakMap();

/** For each node, whether its stack has one of some functions. @param {Model} model @param {ArrayLike<number>} chosen */
export function nodesUnder({ nodes: { parent, func } }, chosen) {
  const found = new Uint8Array(func.length);
  for (let node = 1; node < func.length; node++)
    found[node] = found[parent[node]] || chosen[func[node]];
  return found;
}

/** All that a wait calls is waiting too, as when MPI spins. @param {Model} model */
export function waitingNodes(model) {
  const waits =
    knownWaits.get(model.nodes) ??
    nodesUnder(
      model,
      model.functions.map(({ kind }) => +(kind === "waiting")),
    );
  knownWaits.set(model.nodes, waits);
  return waits;
}

/** By track, in the chosen time. @param {Model} model @param {State} state */
export function sumTracks(model, state) {
  const { step, metric, track, bucket, cost } = cellsFor(model, state.range);
  const [from = 0, to = model.buckets] = state.range;
  const [waits, nodeOf, wanted] = [waitingNodes(model), model.steps.node, state.metric];
  const [busy, waiting] = [0, 0].map(() => new Float64Array(model.tracks.length));
  for (let cell = 0; cell < cost.length; cell++) {
    const node = nodeOf[step[cell]];
    if (node && metric[cell] === wanted && bucket[cell] >= from && bucket[cell] < to)
      (waits[node] ? waiting : busy)[track[cell]] += cost[cell];
  }
  return { busy, waiting };
}

/**
 * For each set of tracks, the cost by bucket and then kind.
 * @param {Model} model @param {number} wanted a metric @param {number[][]} sets of tracks
 * @param {Uint8Array | null} marked by function
 */
export function sumBuckets(model, wanted, sets, marked) {
  const { step, metric, track, bucket, cost } = model.cells;
  const [waits, nodeOf] = [waitingNodes(model), model.steps.node];
  const marks = marked ? nodesUnder(model, marked) : new Uint8Array(waits.length);
  const size = model.buckets * KINDS;
  // Tracks that are in the same sets are summed as one part, so each cell is added once.
  const setsOfTrack = model.tracks.map(() => "");
  sets.forEach((tracks, set) => tracks.forEach((member) => (setsOfTrack[member] += ` ${set}`)));
  const parts = new Map([...new Set(setsOfTrack)].map((name, part) => [name, part * size]));
  const startOfTrack = Uint32Array.from(setsOfTrack, (name) => parts.get(name) ?? 0);
  const sums = new Float32Array(parts.size * size);
  for (let cell = 0; cell < cost.length; cell++) {
    const node = nodeOf[step[cell]];
    const kind = waits[node] * WAITING + marks[node] * MARKED;
    if (node && metric[cell] === wanted)
      sums[startOfTrack[track[cell]] + bucket[cell] * KINDS + kind] += cost[cell];
  }
  return sets.map((tracks) => {
    const total = new Float32Array(size);
    for (const start of new Set(tracks.map((member) => startOfTrack[member])))
      for (let at = 0; at < size; at++) total[at] += sums[start + at];
    return total;
  });
}
