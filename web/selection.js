// The profile as the state's filters, time and tracks leave it, and the root of the state's view.
import { Forest } from "./branches.js";
import { sumNodes } from "./costs.js";
import { matchFunctions } from "./patterns.js";
import { ALWAYS_SHOWN, ROLE_BITS, restack } from "./stacks.js";

/** @import { Branch } from "./branches.js" */
/** @import { Model } from "./model.js" */
/** @import { State } from "./state.js" */
/** @typedef {{key: string, forest: Forest, roots: Map<string, Branch>}} Summed */

export const ROLES = /** @type {(keyof ROLE_BITS)[]} */ (Object.keys(ROLE_BITS));
const MODELS_KEPT = 4;

/** The tables fold recursion, as reports do. Any other view starts from the plain tree of calls.
 * @type {Record<string, (forest: Forest) => Branch>} */
const ROOTS = {
  flame: (forest) => forest.topDown(),
  inverted: (forest) => forest.bottomUp(false),
  "top-down": (forest) => forest.merged(0, [0]),
  "bottom-up": (forest) => forest.bottomUp(true),
  flat: (forest) => forest.flat(),
};

/** The latest filtered models of a page's model. @type {WeakMap<Model, Map<string, Model>>} */
const filtered = new WeakMap();
/** @type {WeakMap<Model, Summed>} */
const summed = new WeakMap();

/** Null for what is no pattern. @param {Model} model @param {keyof ROLE_BITS} role @param {string} pattern */
export function matchesOfFilter(model, role, pattern) {
  try {
    return matchFunctions(model, pattern, { withPaths: role === "keep" && pattern.includes("/") });
  } catch {
    return null;
  }
}

/** @param {Model} model @param {State} state @returns {Model} */
function applyFilters(model, state) {
  const roles = Uint8Array.from(model.functions, ({ isFile }) => (isFile ? ALWAYS_SHOWN : 0));
  let used = 0;
  for (const role of ROLES) {
    for (const pattern of state[role]) {
      const matches = matchesOfFilter(model, role, pattern);
      matches?.forEach((isMatch, id) => (roles[id] |= isMatch && ROLE_BITS[role]));
      used |= matches ? ROLE_BITS[role] : 0;
    }
  }
  if (!used) return model;
  const { hiddenFunction } = model;
  return { ...model, ...restack(model, { roles, used, hiddenFunction }) };
}

/** @param {Model} pageModel @param {State} state */
function modelFor(pageModel, state) {
  const key = JSON.stringify(ROLES.map((role) => state[role]));
  const known = filtered.get(pageModel) ?? new Map();
  /** @type {Model} */
  const model = known.get(key) ?? applyFilters(pageModel, state);
  known.delete(key);
  known.set(key, model);
  if (known.size > MODELS_KEPT) known.delete(known.keys().next().value);
  filtered.set(pageModel, known);
  return model;
}

/** @param {Model} model @param {State} state */
function sumsFor(model, state) {
  const key = JSON.stringify([state.metric, state.range, state.tracks]);
  const known = summed.get(model);
  if (known?.key === key) return known;
  /** @type {Summed} */
  const made = {
    key,
    forest: new Forest(model, sumNodes(model, state), state.metric),
    roots: new Map(),
  };
  summed.set(model, made);
  return made;
}

/** @param {Model} pageModel @param {State} state */
export function select(pageModel, state) {
  const model = modelFor(pageModel, state);
  const { forest, roots } = sumsFor(model, state);
  const shape = state.view in ROOTS ? state.view : "flame";
  const root = roots.get(shape) ?? ROOTS[shape](forest);
  roots.set(shape, root);
  return { model, forest, root };
}
