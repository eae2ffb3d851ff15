// Call trees in either direction, made only as far as they are looked at.
import { chosenColumns, nodesOfFunction, sumFunctions } from "./costs.js";

/** @import { Model } from "./model.js" */
/** @import { Sums } from "./costs.js" */
/**
 * @typedef {object} Branch
 * @property {number} func
 * @property {boolean} inlined
 * @property {boolean} recursive it stands for calls of itself too
 * @property {number[]} self by column
 * @property {number[]} total by column
 * @property {number} size what it is drawn and ranked by
 * @property {(least: number) => Branch[]} children those whose size is over `least`
 */
/** @typedef {Uint32Array | number[]} NodeList */

/** As `least`, this asks for the branches that have a cost in any metric. */
export const ANY_COST = -1;

/** @param {Float64Array[]} columns @param {number} row */
function hasCost(columns, row) {
  for (const column of columns) if (column[row]) return true;
  return false;
}

/** @param {Float64Array[]} columns @param {NodeList} rows */
function sumRows(columns, rows) {
  return columns.map((column) => {
    let sum = 0;
    for (let at = 0; at < rows.length; at++) sum += column[rows[at]];
    return sum;
  });
}

/** @param {() => Branch[]} make @returns {Branch["children"]} */
function madeOnce(make) {
  /** @type {Branch[] | undefined} */
  let all;
  return (least) =>
    (all ??= make().sort((a, b) => b.size - a.size)).filter(({ size }) => size > least);
}

export class Forest {
  /** @param {Model} model @param {Sums} sums @param {number} metric */
  constructor(model, sums, metric) {
    this.model = model;
    this.nodes = model.nodes;
    this.sums = sums;
    this.sizeColumns = chosenColumns(model, metric);
    /** All zeroes between calls of `sortByFunction`. */
    this.counts = new Uint32Array(model.functions.length);
    /** @type {Sums | undefined} */
    this.byFunction = undefined;
  }

  /** A comparison's size is the mean of its sides, so that what is on only one is still seen.
   * @param {Float64Array[]} columns @param {number} row */
  sizeAt(columns, row) {
    let sum = 0;
    for (const column of this.sizeColumns) sum += columns[column][row];
    return sum / this.sizeColumns.length;
  }

  /** @param {number[]} costs by column */
  sizeOf(costs) {
    return (
      this.sizeColumns.reduce((sum, column) => sum + costs[column], 0) / this.sizeColumns.length
    );
  }

  /** @param {Sums} sums @param {number} row @param {number} least */
  isOver(sums, row, least) {
    return least < 0 ? hasCost(sums.total, row) : this.sizeAt(sums.total, row) > least;
  }

  functionSums() {
    return (this.byFunction ??= sumFunctions(this.model, this.sums));
  }

  /** @param {number} node @returns {Branch} */
  topDown(node = 0) {
    const { func, end, inlined } = this.nodes;
    return {
      func: func[node],
      inlined: inlined[node] > 0,
      recursive: false,
      self: this.sums.self.map((column) => column[node]),
      total: this.sums.total.map((column) => column[node]),
      size: this.sizeAt(this.sums.total, node),
      children: (least) => {
        const found = [];
        for (let child = node + 1; child < end[node]; child = end[child]) {
          if (this.isOver(this.sums, child, least)) found.push(this.topDown(child));
        }
        return found;
      },
    };
  }

  /** @returns {Branch} */
  flat() {
    const sums = this.functionSums();
    const children = madeOnce(() =>
      [...this.model.functions.keys()]
        .filter((func) => hasCost(sums.total, func))
        .map((func) => ({
          func,
          inlined: false,
          recursive: false,
          self: sums.self.map((column) => column[func]),
          total: sums.total.map((column) => column[func]),
          size: this.sizeAt(sums.total, func),
          children: () => [],
        })),
    );
    return { ...this.topDown(), children };
  }

  /** @param {boolean} folds a function's calls of itself @returns {Branch} */
  bottomUp(folds) {
    const nodes = new Uint32Array(this.nodes.func.length);
    let count = 0;
    for (let node = 1; node < nodes.length; node++) {
      if (hasCost(this.sums.self, node)) nodes[count++] = node;
    }
    const leaves = nodes.subarray(0, count);
    return { ...this.topDown(), children: this.climb(leaves, leaves, this.sums.self, folds) };
  }

  /**
   * Puts the nodes in `at` that are of one function together, each with its mate in `from`.
   * @param {NodeList} from @param {NodeList} at
   */
  sortByFunction(from, at) {
    const { counts } = this;
    const { func } = this.nodes;
    const met = [];
    for (let index = 0; index < at.length; index++) {
      if (!counts[func[at[index]]]++) met.push(func[at[index]]);
    }
    const sorted = new Uint32Array(2 * at.length);
    let end = 0;
    const groups = met.map((id) => {
      const start = end;
      end += counts[id];
      counts[id] = start;
      return {
        id,
        from: sorted.subarray(start, end),
        at: sorted.subarray(at.length + start, at.length + end),
      };
    });
    for (let index = 0; index < at.length; index++) {
      const place = counts[func[at[index]]]++;
      sorted[place] = from[index];
      sorted[at.length + place] = at[index];
    }
    for (const id of met) counts[id] = 0;
    return groups.filter(({ id }) => id);
  }

  /**
   * Groups the cost of the nodes in `from` by the function of the matching node in `at`, and so on
   * through their callers.
   * @param {NodeList} from @param {NodeList} at @param {Float64Array[]} columns @param {boolean} folds
   */
  climb(from, at, columns, folds) {
    return madeOnce(() => this.groupCallers(from, at, columns, folds));
  }

  /** @param {NodeList} from @param {NodeList} at @param {Float64Array[]} columns @param {boolean} folds @returns {Branch[]} */
  groupCallers(from, at, columns, folds) {
    const { parent, func, inlined } = this.nodes;
    const callerOf = (/** @type {number} */ node) => {
      let caller = parent[node];
      while (folds && func[caller] === func[node]) caller = parent[caller];
      return caller;
    };
    return this.sortByFunction(from, at).map((group) => {
      const total = sumRows(columns, group.from);
      return {
        func: group.id,
        inlined: group.at.every((node) => inlined[node]),
        recursive: folds && group.at.some((node) => func[parent[node]] === group.id),
        self: from === at ? total : total.map(() => 0),
        total,
        size: this.sizeOf(total),
        children: madeOnce(() =>
          this.groupCallers(group.from, group.at.map(callerOf), columns, folds),
        ),
      };
    });
  }

  /** One branch for nodes of one function and their calls of it, with their callees merged below.
   * @param {number} id @param {NodeList} nodes @returns {Branch} */
  merged(id, nodes) {
    const { func, end, inlined } = this.nodes;
    const own = Array.from(nodes);
    /** @type {number[]} */
    const callees = [];
    for (const node of own) {
      for (let child = node + 1; child < end[node]; child = end[child]) {
        if (hasCost(this.sums.total, child)) (func[child] === id ? own : callees).push(child);
      }
    }
    const total = sumRows(this.sums.total, nodes);
    return {
      func: id,
      inlined: own.length > 0 && own.every((node) => inlined[node]),
      recursive: own.length > nodes.length,
      self: sumRows(this.sums.self, own),
      total,
      size: this.sizeOf(total),
      children: madeOnce(() =>
        this.sortByFunction(callees, callees).map((group) => this.merged(group.id, group.at)),
      ),
    };
  }

  /** Who calls a function and whom it calls, as two trees whose roots have its total. @param {number} id */
  butterfly(id) {
    const nodes = nodesOfFunction(this.model, id).filter((node) => hasCost(this.sums.total, node));
    const self = this.functionSums().self.map((column) => column[id]);
    const callees = this.merged(id, nodes);
    const above = nodes.map((node) => this.nodes.parent[node]);
    return {
      callers: { ...callees, self, children: this.climb(nodes, above, this.sums.total, true) },
      callees,
    };
  }
}

/** The branches from a root along a path of functions, as far as it exists.
 * @param {Branch} root @param {number[]} path */
export function followPath(root, path) {
  const branches = [root];
  for (const func of path) {
    const next = branches[branches.length - 1]
      .children(ANY_COST)
      .find((child) => child.func === func);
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
