// Rebuilds the tree of stacks for the filters, by the rules of src/analysis/steps.c. With no rules it
// merges equal paths. Steps and functions keep their numbers.

/** @import { Nodes, Stacks } from "./model.js" */
/**
 * @typedef {object} Rules
 * @property {Uint8Array} [roles] for each function, the bits of the patterns that it matches
 * @property {number} [used] the bits of the roles that have a pattern
 * @property {number} [hiddenFunction] stands for a stack whose frames are all hidden
 */

export const ROLE_BITS = { focus: 1, ignore: 2, hide: 4, collapse: 8, keep: 16 };
/** In `roles`: a file that was read or written, which only "hide" takes away. */
export const ALWAYS_SHOWN = 32;

/** A tree that grows a node at a time, with one child for each function. */
class GrowingTree {
  /** @param {number} room */
  constructor(room) {
    this.count = 1;
    this.parent = new Uint32Array(room);
    this.func = new Uint32Array(room);
    this.inlined = new Uint8Array(room);
    this.firstChild = new Uint32Array(room);
    this.laterChildren = new Uint32Array(2 ** Math.ceil(Math.log2(2 * room)));
  }

  /** A child that `child` will not be asked for. @param {number} parent @param {number} func @param {number} inlined */
  add(parent, func, inlined) {
    this.parent[this.count] = parent;
    this.func[this.count] = func;
    this.inlined[this.count] = inlined;
    return this.count++;
  }

  /** Finds a child, or adds it. @param {number} parent @param {number} func @param {number} inlined */
  child(parent, func, inlined) {
    // Most nodes have one child, which is found without a miss in the cache.
    let child = (this.firstChild[parent] ||= this.count);
    if (child !== this.count && this.func[child] !== func) {
      const table = this.laterChildren;
      const hash = Math.imul(Math.imul(parent, 0x85ebca6b) ^ func, 0x9e3779b1);
      let slot = hash >>> Math.clz32(table.length - 1);
      while ((child = table[slot] ||= this.count) !== this.count) {
        if (this.parent[child] === parent && this.func[child] === func) break;
        slot = (slot + 1) & (table.length - 1);
      }
    }
    if (child === this.count) return this.add(parent, func, inlined);
    this.inlined[child] &= inlined;
    return child;
  }

  /** Numbers the nodes so that those below each one follow it. */
  inOrder() {
    const { count } = this;
    const [sizes, next, numbers, parent, func, end, depth] = Array.from(
      { length: 7 },
      () => new Uint32Array(count),
    );
    const inlined = new Uint8Array(count);
    for (let node = count - 1; node > 0; node--) sizes[this.parent[node]] += ++sizes[node];
    [next[0], end[0]] = [1, count];
    for (let node = 1; node < count; node++) {
      const at = (numbers[node] = next[this.parent[node]]);
      end[at] = next[this.parent[node]] += sizes[node];
      next[node] = at + 1;
      parent[at] = numbers[this.parent[node]];
      depth[at] = depth[parent[at]] + 1;
      func[at] = this.func[node];
      inlined[at] = this.inlined[node];
    }
    /** @type {Nodes} */
    const nodes = { parent, func, end, depth, inlined };
    return { nodes, numbers };
  }
}

/** @param {number} own @param {number} callers @param {number} used */
function isShown(own, callers, used) {
  if (own & (ROLE_BITS.hide | ALWAYS_SHOWN)) return !(own & ROLE_BITS.hide);
  return !(callers & ROLE_BITS.collapse) && !(used & ~own & ROLE_BITS.keep);
}

/** The roles met on the way to each node. @param {Nodes} nodes @param {Uint8Array | undefined} roles */
function rolesOnPaths({ parent, func }, roles) {
  const met = new Uint8Array(func.length);
  for (let node = 1; roles && node < met.length; node++)
    met[node] = met[parent[node]] | roles[func[node]];
  return met;
}

/** Takes frames out, and merges what then has one path.
 * @param {Nodes} nodes @param {Uint8Array} met @param {Rules} rules */
function reshape({ parent, func, inlined }, met, { roles, used = 0, hiddenFunction = 0 }) {
  const tree = new GrowingTree(func.length + 1);
  const moved = new Uint32Array(func.length);
  const isHidden = new Uint8Array(func.length);
  // Only below a node that loses a child can two paths become one, so only there is one looked for.
  const mayMerge = new Uint8Array(func.length).fill(+!roles, 0, 1);
  for (let node = 1; node < func.length; node++) {
    if (roles && !isShown(roles[func[node]], met[parent[node]], used))
      isHidden[node] = mayMerge[parent[node]] = 1;
  }
  for (let node = 1; node < func.length; node++) {
    const above = moved[parent[node]];
    moved[node] = above;
    mayMerge[node] |= mayMerge[parent[node]];
    if (isHidden[node]) continue;
    if (!mayMerge[parent[node]]) moved[node] = tree.add(above, func[node], inlined[node]);
    else moved[node] = tree.child(above, func[node], inlined[node]);
  }
  const nowhere = moved.includes(0, 1) ? tree.child(0, hiddenFunction, 0) : 0;
  const { nodes, numbers } = tree.inOrder();
  for (let node = 1; node < func.length; node++) moved[node] = numbers[moved[node] || nowhere];
  return { nodes, moved, isHidden };
}

/** @param {Stacks} stacks with no filters applied @param {Rules} rules @returns {Stacks} */
export function restack({ steps, nodes }, rules = {}) {
  const { roles, used = 0 } = rules;
  const { focus, ignore } = ROLE_BITS;
  const met = rolesOnPaths(nodes, roles);
  const onlyDrops = used && !(used & ~(focus | ignore));
  const reshaped = onlyDrops ? null : reshape(nodes, met, rules);
  const node = new Uint32Array(steps.node.length);
  const isHidden = new Uint8Array(node.length);
  for (let step = 1; step < node.length; step++) {
    const old = steps.node[step];
    if (reshaped) isHidden[step] = reshaped.isHidden[old];
    if (!(used & ~met[old] & focus || met[old] & ignore))
      node[step] = reshaped ? reshaped.moved[old] : old;
  }
  return { steps: { ...steps, node, isHidden }, nodes: reshaped?.nodes ?? nodes };
}
