// The frames at one depth of all stacks, which the trace is coloured by.
import { waitingNodes } from "./activity.js";
import { remembered } from "./display.js";
import { strongColours } from "./palette.js";
import { stretchesOf } from "./stretches.js";

/** @import { Scene } from "./display.js" */
/** @import { Model } from "./model.js" */
/** @typedef {ReturnType<typeof makeLayer>} Layer */

/** The page chooses the first depth at which no frame has more than this part of the work. */
const MOST_OF_ONE_FRAME = 0.55;

const lastLayer = remembered(makeLayer);

/** Over the whole recording, so that a zoom changes no colour. @param {Model} model @param {number} metric */
function timeOfNodes(model, metric) {
  const { timeOfStep } = stretchesOf(model, metric);
  const time = new Float64Array(model.nodes.func.length);
  for (let step = 1; step < timeOfStep.length; step++)
    time[model.steps.node[step]] += timeOfStep[step];
  return time.fill(0, 0, 1);
}

/** Follows the main line of the work to where it forks. @param {Model} model @param {Float64Array} time */
function depthOfFirstFork(model, time) {
  const { parent, depth } = model.nodes;
  const waits = waitingNodes(model);
  const work = time.map((own, node) => (waits[node] ? 0 : own));
  for (let node = work.length - 1; node > 0; node--) work[parent[node]] += work[node];
  const deepest = work.findLastIndex((total) => total > MOST_OF_ONE_FRAME * work[0]);
  return depth[Math.max(deepest, 0)] + 1;
}

/** A stack that is not so deep shows its innermost frame. @param {Scene} scene */
function makeLayer({ model, state: { metric, depth: wanted } }) {
  const { parent, func, depth: depthOf } = model.nodes;
  const time = timeOfNodes(model, metric);
  let deepest = 1;
  for (let node = 1; node < func.length; node++)
    if (time[node]) deepest = Math.max(deepest, depthOf[node]);
  const depth = Math.min(wanted || depthOfFirstFork(model, time), deepest);
  const funcOfNode = new Uint32Array(func.length);
  const timeOfFunc = new Float64Array(model.functions.length);
  for (let node = 1; node < func.length; node++) {
    funcOfNode[node] = depthOf[node] > depth ? funcOfNode[parent[node]] : func[node];
    timeOfFunc[funcOfNode[node]] += time[node];
  }
  const colours = strongColours(model, rankFunctions(timeOfFunc));
  return { depth, deepest, funcOfNode, colours };
}

/** Those with any cost, the costliest first. @param {Float64Array} costs by function */
function rankFunctions(costs) {
  return [...costs.keys()].filter((func) => costs[func]).sort((a, b) => costs[b] - costs[a]);
}

/** @param {Scene} scene */
export function layerOf(scene) {
  return lastLayer([scene.model, scene.state.metric, scene.state.depth], scene);
}

/** The layer's functions with their cost in what is selected. @param {Scene} scene @param {Layer} layer */
export function costsInLayer({ model, state, forest }, { funcOfNode }) {
  const self = forest.sums.self[state.metric];
  const costs = new Float64Array(model.functions.length);
  for (let node = 1; node < self.length; node++) costs[funcOfNode[node]] += self[node];
  return rankFunctions(costs).map((func) => ({ func, cost: costs[func] }));
}
