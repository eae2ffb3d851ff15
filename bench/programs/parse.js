// Work for Node: builds, serializes, parses and searches trees.

/** @typedef {{name: string, children: Tree[]}} Tree */

/**
 * @param {number} depth
 * @returns {Tree}
 */
function grow(depth) {
  const children = depth ? [grow(depth - 1), grow(depth - 1), grow(depth - 1)] : [];
  return { name: `node ${depth} ${children.length}`, children };
}

/**
 * @param {Tree} tree
 * @returns {number}
 */
function count(tree) {
  return tree.children.reduce((sum, child) => sum + count(child), Number(/\d 3$/.test(tree.name)));
}

let total = 0;
for (let round = 0; round < 100; round++) {
  total += count(JSON.parse(JSON.stringify(grow(9))));
}
console.log(total);
