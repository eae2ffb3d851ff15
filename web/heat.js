// One function's cost on each of its lines and instructions, as `sonde annotate` gives it. In a
// total a stack counts once, however often it passes that line or instruction.
import { sumSteps } from "./costs.js";

/** @import { Model } from "./model.js" */
/** @import { State } from "./state.js" */
/** @typedef {{self: number[], total: number[], callees: Map<number, number[]>}} Heat costs are by side */
/** @typedef {{lines: Map<number, Map<number, Heat>>, instructions: Map<number, Heat>}} Annotation lines are by file */

/** @template Value @param {Map<number, Value>} map @param {number} key @param {() => Value} make */
function entryOf(map, key, make) {
  let value = map.get(key);
  if (!value) map.set(key, (value = make()));
  return value;
}

/** The steps at or below the function, and for each the function's step that is closest above.
 * @param {Model} model @param {number} func */
function findNearest({ steps, places }, func) {
  const { parent, place, isHidden } = steps;
  const nearest = new Uint32Array(parent.length);
  const inside = new Uint32Array(parent.length);
  let count = 0;
  for (let step = 1; step < nearest.length; step++) {
    const isOwn = places.func[place[step]] === func && !isHidden?.[step];
    nearest[step] = isOwn ? step : nearest[parent[step]];
    if (nearest[step]) inside[count++] = step;
  }
  return { nearest, inside: inside.subarray(0, count) };
}

/**
 * Whether none of the function's steps above this one is at the same line or instruction.
 * @param {Model} model @param {Uint32Array} nearest @param {number} step
 * @param {Uint32Array} first @param {Uint32Array} second columns of the places that must both agree
 */
function isOutermost({ steps: { parent, place } }, nearest, step, first, second) {
  const at = place[step];
  for (let caller = nearest[parent[step]]; caller; caller = nearest[parent[caller]]) {
    if (first[place[caller]] === first[at] && second[place[caller]] === second[at]) return false;
  }
  return true;
}

/** @param {Model} model @param {State} state @returns {Annotation} */
export function annotate(model, state) {
  const { parent, place, isHidden } = model.steps;
  const { func, file, line, instruction } = model.places;
  const { nearest, inside } = findNearest(model, state.func);
  const sides = sumSteps(model, state);
  /** @type {Annotation} */
  const { lines, instructions } = { lines: new Map(), instructions: new Map() };
  const noCosts = () => sides.map(() => 0);
  const noHeat = () => ({ self: noCosts(), total: noCosts(), callees: new Map() });
  const heatOfLine = (/** @type {number} */ at) =>
    entryOf(
      entryOf(lines, file[at], () => new Map()),
      line[at],
      noHeat,
    );
  sides.forEach((own, side) => {
    const all = new Float64Array(own.length);
    for (let at = inside.length - 1; at >= 0; at--) {
      all[inside[at]] += own[inside[at]];
      all[parent[inside[at]]] += all[inside[at]];
    }
    /** The steps whose callees count for a line. */
    const calls = new Uint8Array(own.length);
    for (const step of inside) {
      if (!all[step]) continue;
      const at = place[step];
      if (isHidden?.[step]) calls[step] = calls[parent[step]];
      else if (calls[parent[step]])
        entryOf(heatOfLine(place[nearest[parent[step]]]).callees, func[at], noCosts)[side] +=
          all[step];
      // What is inlined into the function runs in the function's instructions.
      if (own[step] && instruction[at] === instruction[place[nearest[step]]])
        entryOf(instructions, instruction[at], noHeat).self[side] += own[step];
      if (nearest[step] !== step) continue;
      if (isOutermost(model, nearest, step, instruction, instruction))
        entryOf(instructions, instruction[at], noHeat).total[side] += all[step];
      const heat = heatOfLine(at);
      heat.self[side] += own[step];
      calls[step] = +isOutermost(model, nearest, step, line, file);
      if (calls[step]) heat.total[side] += all[step];
    }
  });
  return { lines, instructions };
}
