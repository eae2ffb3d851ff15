// One function's cost on each of its lines and instructions, as `sonde annotate` gives it. In a
// total a stack counts once, however often it passes that line or instruction.
import { addToParents, sumSteps } from "./costs.js";

/** @import { Model } from "./model.js" */
/** @import { State } from "./state.js" */
/** @typedef {{self: number[], total: number[]}} Heat by side */
/** @typedef {{lines: Map<number, Map<number, Heat>>, instructions: Map<number, Heat>}} Annotation lines are by file */

/** @param {Map<number, Heat>} heats @param {number} key @param {number} sides */
function heatAt(heats, key, sides) {
  let heat = heats.get(key);
  if (!heat) heats.set(key, (heat = { self: Array(sides).fill(0), total: Array(sides).fill(0) }));
  return heat;
}

/** For each step, the function's step that is this one or the closest above. @param {Model} model @param {number} func */
function findNearest({ steps, places }, func) {
  const nearest = new Uint32Array(steps.node.length);
  for (let step = 1; step < nearest.length; step++) {
    const isOwn = places.func[steps.place[step]] === func && !steps.isHidden?.[step];
    nearest[step] = isOwn ? step : nearest[steps.parent[step]];
  }
  return nearest;
}

/** @param {Model} model @param {State} state @returns {Annotation} */
export function annotate(model, state) {
  const { parent, place } = model.steps;
  const { file, line, instruction } = model.places;
  const nearest = findNearest(model, state.func);
  const sides = sumSteps(model, state);
  /** @type {Annotation} */
  const { lines, instructions } = { lines: new Map(), instructions: new Map() };
  /** @type {(a: number, b: number) => boolean} */
  const isSameLine = (a, b) => line[a] === line[b] && file[a] === file[b];
  /** @type {(a: number, b: number) => boolean} */
  const isSameInstruction = (a, b) => instruction[a] === instruction[b];
  /** @type {(step: number, isSame: typeof isSameLine) => boolean} */
  const isOutermost = (step, isSame) => {
    let caller = nearest[parent[step]];
    while (caller && !isSame(place[caller], place[step])) caller = nearest[parent[caller]];
    return !caller;
  };
  sides.forEach((own, side) => {
    const all = addToParents(own.slice(), parent);
    for (let step = 1; step < own.length; step++) {
      if (!nearest[step] || !all[step]) continue;
      const at = place[step];
      // What is inlined into the function runs in the function's instructions.
      if (own[step] && isSameInstruction(at, place[nearest[step]]))
        heatAt(instructions, instruction[at], sides.length).self[side] += own[step];
      if (nearest[step] !== step) continue;
      if (isOutermost(step, isSameInstruction))
        heatAt(instructions, instruction[at], sides.length).total[side] += all[step];
      const ofFile = lines.get(file[at]) ?? new Map();
      const heat = heatAt(ofFile, line[at], sides.length);
      lines.set(file[at], ofFile);
      heat.self[side] += own[step];
      if (isOutermost(step, isSameLine)) heat.total[side] += all[step];
    }
  });
  return { lines, instructions };
}
