// Call trees in either direction, made only as far as they are looked at.

/** @import { Model } from "./model.js" */
/** @import { Sums } from "./costs.js" */
/**
 * @typedef {object} Branch
 * @property {number} func
 * @property {boolean} inlined
 * @property {number[]} self by column
 * @property {number[]} total by column
 * @property {number} size what it is drawn and ranked by
 * @property {(least: number) => Branch[]} children those whose size is over `least`
 */

export class Forest {
  /** @param {Model} model @param {Sums} sums @param {number} metric */
  constructor(model, sums, metric) {
    this.nodes = model.nodes;
    this.sums = sums;
    this.sizeColumns = model.sideRuns ? [0, 1] : [metric];
  }

  /** A comparison's size is the mean of its sides, so that what is on only one is still seen.
   * @param {Float64Array[]} columns @param {number} row */
  sizeAt(columns, row) {
    let sum = 0;
    for (const column of this.sizeColumns) sum += columns[column][row];
    return sum / this.sizeColumns.length;
  }

  /** @param {Sums} sums @param {number} row */
  costsAt(sums, row) {
    return {
      self: sums.self.map((column) => column[row]),
      total: sums.total.map((column) => column[row]),
      size: this.sizeAt(sums.total, row),
    };
  }

  /** @param {number} node @returns {Branch} */
  topDown(node = 0) {
    const { func, end, inlined } = this.nodes;
    const children = (/** @type {number} */ least) => {
      const found = [];
      for (let child = node + 1; child < end[node]; child = end[child]) {
        if (this.sizeAt(this.sums.total, child) > least) found.push(this.topDown(child));
      }
      return found;
    };
    return {
      func: func[node],
      inlined: inlined[node] > 0,
      ...this.costsAt(this.sums, node),
      children,
    };
  }

  /** @returns {Branch} */
  bottomUp() {
    const leaves = [];
    for (let node = 1; node < this.nodes.func.length; node++) {
      if (this.sizeAt(this.sums.self, node)) leaves.push(node);
    }
    return { ...this.topDown(), children: this.climb(leaves, leaves, this.sums.self) };
  }

  /**
   * Groups the cost of the nodes in `from` by the function of the matching node in `at`.
   * @param {number[]} from @param {number[]} at @param {Float64Array[]} columns
   * @returns {Branch["children"]}
   */
  climb(from, at, columns) {
    /** @type {Branch[] | undefined} */
    let all;
    return (least) =>
      (all ??= this.group(from, at, columns)).filter((branch) => branch.size > least);
  }

  /** @param {number[]} from @param {number[]} at @param {Float64Array[]} columns @returns {Branch[]} */
  group(from, at, columns) {
    const { func, parent, inlined } = this.nodes;
    /** @type {Map<number, {from: number[], at: number[], inlined: number, size: number}>} */
    const groups = new Map();
    at.forEach((node, index) => {
      if (!node) return;
      let group = groups.get(func[node]);
      if (!group) groups.set(func[node], (group = { from: [], at: [], inlined: 1, size: 0 }));
      group.from.push(from[index]);
      group.at.push(parent[node]);
      group.inlined &= inlined[node];
      group.size += this.sizeAt(columns, from[index]);
    });
    const branches = [...groups].map(([id, group]) => {
      const total = columns.map((column) =>
        group.from.reduce((sum, node) => sum + column[node], 0),
      );
      const self = from === at ? total : total.map(() => 0);
      const children = this.climb(group.from, group.at, columns);
      return { func: id, inlined: group.inlined > 0, self, total, size: group.size, children };
    });
    return branches.sort((a, b) => b.size - a.size);
  }

  /** @param {Sums} functions @returns {Branch} */
  flat(functions) {
    const rows = Array.from(functions.total[0], (_, func) => ({
      func,
      inlined: false,
      ...this.costsAt(functions, func),
      children: () => [],
    }));
    return { ...this.topDown(), children: (least) => rows.filter((row) => row.size > least) };
  }

  /** Who calls these nodes of one function, and whom they call. @param {number[]} nodes */
  neighbours(nodes) {
    const { parent, end, func } = this.nodes;
    const callees = [];
    // A recursive call's own callees are the function's too.
    for (const pending = [...nodes]; pending.length; ) {
      const node = pending.pop() ?? 0;
      for (let child = node + 1; child < end[node]; child = end[child]) {
        if (func[child] === func[node]) pending.push(child);
        else callees.push(child);
      }
    }
    return {
      callers: this.climb(
        nodes,
        nodes.map((node) => parent[node]),
        this.sums.total,
      )(0),
      callees: this.climb(callees, callees, this.sums.total)(0),
    };
  }
}

/** The branches from a root along a path of functions, as far as it exists.
 * @param {Branch} root @param {number[]} path */
export function followPath(root, path) {
  const branches = [root];
  for (const func of path) {
    const next = branches[branches.length - 1].children(0).find((child) => child.func === func);
    if (!next) break;
    branches.push(next);
  }
  return branches;
}

/** Follows the heaviest child while it outweighs what is spent in no child. @param {Branch} root */
export function hotPath(root) {
  const path = [];
  for (let branch = root; ; ) {
    const children = branch.children(0).sort((a, b) => b.size - a.size);
    const own = children.reduce((rest, child) => rest - child.size, branch.size);
    if (!children.length || children[0].size <= own) return path;
    branch = children[0];
    path.push(branch.func);
  }
}
