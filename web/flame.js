// Flame graphs: of callees, of callers, and of both around one function.
import { showBoxes } from "./boxes.js";
import { followPath } from "./branches.js";
import {
  byId,
  colourOf,
  colourOfChange,
  costText,
  describeCost,
  labelOf,
  shareText,
  themeColour,
} from "./display.js";

/** @import { Box, Picture } from "./boxes.js" */
/** @import { Branch } from "./branches.js" */
/** @import { Scene } from "./display.js" */
/**
 * One with `slivers` stands for the branches that are too thin to draw, and has their parent's branch.
 * @typedef {Box & {branch: Branch, parent: Frame | null, slivers?: Branch[]}} Frame
 */

const THINNEST_BOX = 1.5;
const NAMED_SLIVERS = 5;

/** A click lays the graph out again, and a root may have thousands. @type {WeakMap<Branch, Branch[]>} */
const knownChildren = new WeakMap();

/** @param {Branch[]} branches */
function sizeOf(branches) {
  return branches.reduce((sum, { size }) => sum + size, 0);
}

/** @param {Branch} branch @param {Frame | null} parent @param {number} left @param {number} width @returns {Frame} */
function frameOf(branch, parent, left, width) {
  const { func, inlined } = branch;
  return { func, inlined, row: parent ? parent.row + 1 : 0, left, width, branch, parent };
}

/** @param {Frame} parent @param {number} scale @param {Frame[]} row is added to */
function addChildren(parent, scale, row) {
  let left = parent.left;
  const slivers = [];
  const children = knownChildren.get(parent.branch) ?? parent.branch.children(0);
  knownChildren.set(parent.branch, children);
  for (const branch of children) {
    const width = branch.size * scale;
    if (width < THINNEST_BOX) slivers.push(branch);
    else row.push(frameOf(branch, parent, (left += width) - width, width));
  }
  const width = sizeOf(slivers) * scale;
  if (width >= THINNEST_BOX)
    row.push({ ...frameOf(parent.branch, parent, left, width), func: 0, inlined: false, slivers });
}

/** The branches of a path at full width, and all that is below the last. @param {Branch[]} path */
function layOut(path) {
  const width = byId("flame").clientWidth;
  const scale = width / path[path.length - 1].size;
  /** @type {Frame[][]} */
  const rows = [];
  for (const branch of path) rows.push([frameOf(branch, rows.at(-1)?.[0] ?? null, 0, width)]);
  for (;;) {
    /** @type {Frame[]} */
    const row = [];
    for (const parent of rows[rows.length - 1])
      if (!parent.slivers) addChildren(parent, scale, row);
    if (!row.length) return rows;
    rows.push(row);
  }
}

/** @param {Frame} frame */
function pathOf(frame) {
  const path = [];
  for (let at = frame; at.parent; at = at.parent) if (!at.slivers) path.push(at.func);
  return path.reverse();
}

/** @param {Scene} scene @param {Frame} frame */
function frameLabel(scene, { branch, slivers }) {
  return slivers ? `${slivers.length} smaller functions` : labelOf(scene, branch);
}

/** @param {Scene} scene @param {Frame} frame */
function describeFrame(scene, frame) {
  const { model, state, root } = scene;
  const { branch, slivers } = frame;
  const text = (/** @type {number} */ size) =>
    `${costText(model.metrics[state.metric], size)} (${shareText(size, root.size)} of all)`;
  if (!slivers) {
    const notes = [model.functions[branch.func].module, branch.inlined ? "inlined" : ""];
    return [labelOf(scene, branch), describeCost(scene, branch), notes.filter(Boolean).join(", ")];
  }
  const largest = slivers.toSorted((a, b) => b.size - a.size).slice(0, NAMED_SLIVERS);
  return [
    `${frameLabel(scene, frame)}, ${text(sizeOf(slivers))}`,
    ...largest.map((sliver) => `${labelOf(scene, sliver)}, ${text(sliver.size)}`),
  ];
}

/** @param {Scene} scene @returns {Pick<Picture<Frame>, "colourOf" | "labelOf" | "describe">} */
function looksOfFrames(scene) {
  const { sideRuns, functions } = scene.model;
  const plain = themeColour("line");
  return {
    colourOf: ({ func, inlined, branch, slivers }) => {
      if (sideRuns && !slivers) return colourOfChange(branch.total);
      return func ? colourOf(functions[func], inlined) : plain;
    },
    labelOf: (frame) => frameLabel(scene, frame),
    describe: (frame) => describeFrame(scene, frame),
  };
}

/** @param {Scene} scene */
export function showFlame(scene) {
  const { view, zoom } = scene.state;
  const path = followPath(scene.root, zoom);
  const mainRow = path.length - 1;
  // A zoom would leave the zoomed frame's own slivers as thin as they are, so a table lists them.
  const table = view === "flame" ? "top-down" : "bottom-up";
  showBoxes(scene, {
    ...looksOfFrames(scene),
    key: `${view} ${zoom}`,
    rows: layOut(path),
    mainRow,
    roomAbove: 0.2,
    isBehind: ({ row }) => row < mainRow,
    open: (frame) =>
      scene.change({
        view: frame.slivers && frame.row === mainRow + 1 ? table : view,
        zoom: pathOf(frame),
        func: frame.branch.func,
      }),
  });
}

/** All the calls of one function as one: its callers above it, and its callees below. @param {Scene} scene */
export function showGraph(scene) {
  const { model, state, forest } = scene;
  const { callers, callees } = forest.butterfly(state.centre);
  const above = layOut([callers]).slice(1).reverse();
  const rows = callees.size ? [...above, ...layOut([callees])] : [];
  const { label } = model.functions[state.centre];
  rows.forEach((frames, row) => frames.forEach((frame) => (frame.row = row)));
  byId("caption").textContent = callees.size
    ? `${label}: ${describeCost(scene, callees)}. Its callers are above it, and its callees below.`
    : `${label} has no cost in what is selected.`;
  showBoxes(scene, {
    ...looksOfFrames(scene),
    key: `graph ${state.centre} ${above.length}`,
    rows,
    mainRow: above.length,
    roomAbove: 0.45,
    isBehind: () => false,
    open: ({ branch }) => scene.change({ centre: branch.func, func: branch.func }),
  });
}
