// Rebuilds the tree of stacks: for the filters, by the rules of src/analysis/steps.c, and to fold
// recursion. Steps and functions keep their numbers.

/** @import { Nodes, Stacks } from "./model.js" */
/**
 * @typedef {object} Rules
 * @property {Uint8Array} [roles] for each function, the bits of the patterns that it matches
 * @property {number} [used] the bits of the roles that have a pattern
 * @property {number} [hiddenFunction] stands for a stack whose frames are all hidden
 * @property {boolean} [folds] a function that calls itself directly is one node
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
    this.recursive = new Uint8Array(room);
    this.firstChild = new Uint32Array(room);
    this.laterChildren = new Uint32Array(2 ** Math.ceil(Math.log2(2 * room)));
  }

  /** @param {number} parent @param {number} func @param {number} inlined */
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
    if (child === this.count) {
      this.parent[this.count] = parent;
      this.func[this.count] = func;
      this.inlined[this.count++] = 1;
    }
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
    const [inlined, recursive] = [new Uint8Array(count), new Uint8Array(count)];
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
      recursive[at] = this.recursive[node];
    }
    /** @type {Nodes} */
    const nodes = { parent, func, end, depth, inlined, recursive };
    return { nodes, numbers };
  }
}

/** @param {number} own @param {number} callers @param {number} used */
function isShown(own, callers, used) {
  if (own & (ROLE_BITS.hide | ALWAYS_SHOWN)) return !(own & ROLE_BITS.hide);
  return !(callers & ROLE_BITS.collapse) && !(used & ~own & ROLE_BITS.keep);
}

/** @param {Stacks} stacks with no filters applied @param {Rules} rules @returns {Stacks} */
export function restack({ steps, nodes }, { roles, used = 0, hiddenFunction = 0, folds } = {}) {
  const count = nodes.func.length;
  const tree = new GrowingTree(count + 1);
  const moved = new Uint32Array(count);
  const [met, isHidden] = [new Uint8Array(count), new Uint8Array(count)];
  for (let node = 1; node < count; node++) {
    const func = nodes.func[node];
    const parent = nodes.parent[node];
    const own = roles ? roles[func] : 0;
    met[node] = met[parent] | own;
    moved[node] = moved[parent];
    if (!isShown(own, met[parent], used)) isHidden[node] = 1;
    else if (folds && tree.func[moved[parent]] === func) tree.recursive[moved[parent]] = 1;
    else moved[node] = tree.child(moved[parent], func, nodes.inlined[node]);
  }
  for (let node = 1; node < count; node++) {
    if (used & ~met[node] & ROLE_BITS.focus || met[node] & ROLE_BITS.ignore) moved[node] = 0;
    else moved[node] ||= tree.child(0, hiddenFunction, 0);
  }
  const ordered = tree.inOrder();
  const stepNode = new Uint32Array(steps.node.length);
  const stepIsHidden = new Uint8Array(steps.node.length);
  for (let step = 1; step < stepNode.length; step++) {
    stepNode[step] = ordered.numbers[moved[steps.node[step]]];
    stepIsHidden[step] = isHidden[steps.node[step]];
  }
  return { steps: { ...steps, node: stepNode, isHidden: stepIsHidden }, nodes: ordered.nodes };
}
